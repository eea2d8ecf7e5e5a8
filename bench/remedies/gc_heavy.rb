# frozen_string_literal: true

require_relative "../support/real_redmine"

redmine = Bench::RealRedmine
gantt = ["#{redmine::ISSUES}/gantt"]
variables = ->(finding) { finding[:advice].scan(/(RUBY_GC_\w+)=(\d+)/).to_h }

Bench::Remedy.sick("Redmine's Gantt chart", rule: :gc_heavy, advice: /INIT_SLOTS/,
                                            env: variables) do |trial|
  redmine.boot
  redmine.browse(4, gantt)
  trial.measure_cpu(interval: 2000) { redmine.browse(12, gantt) }
end

Bench::Remedy.sick("Redmine, GC.start after a page", rule: :gc_heavy,
                                                     advice: /Don't ask/) do |trial|
  redmine.boot(yjit: false)
  ApplicationController.after_action { GC.start } unless trial.remedy
  redmine.browse(10)
  trial.measure_cpu(interval: 2000) { redmine.browse(15) }
end

Bench::Remedy.sick("Redmine, an export built with +=", rule: :gc_heavy,
                                                       advice: /in place/) do |trial|
  redmine.boot(yjit: false)
  lines = Journal.pluck(:notes) * 8
  text = +""
  trial.measure_cpu { lines.each { |line| trial.remedy ? text << line : text += line } }
end
