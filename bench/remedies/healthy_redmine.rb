# frozen_string_literal: true

require_relative "../support/real_redmine"

redmine = Bench::RealRedmine

Bench::Remedy.healthy "Redmine, just started" do |trial|
  redmine.boot
  trial.measure(hooks: :rails) { redmine.browse(15) }
end

Bench::Remedy.healthy "Redmine, warm" do |trial|
  redmine.boot
  redmine.browse(150)
  trial.measure(hooks: :rails) { redmine.browse(100) }
end
