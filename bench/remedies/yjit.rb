# frozen_string_literal: true

require_relative "../support/real_redmine"

redmine = Bench::RealRedmine

warm_pages = lambda do |trial|
  redmine.boot(yjit: false)
  redmine.browse(100)
  trial.measure_cpu(interval: 2000) { redmine.browse(150) }
end

Bench::Remedy.sick("Redmine without YJIT", rule: :yjit, advice: /RUBY_YJIT_ENABLE=1/,
                                           env: proc { { "RUBY_YJIT_ENABLE" => "1" } }, &warm_pages)

little, more = [1, 64].map { { "RUBYOPT" => "--yjit --yjit-exec-mem-size=#{_1}" } }
Bench::Remedy.sick("Redmine, 1 MB for YJIT", rule: :yjit, advice: /--yjit-exec-mem-size/,
                                             sick_env: little, env: proc { more }, &warm_pages)
