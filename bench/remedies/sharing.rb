# frozen_string_literal: true

require_relative "../support/cluster"
require_relative "../support/real_redmine"

redmine = Bench::RealRedmine
boot = lambda do |&configure|
  redmine.boot(yjit: false, &configure)
  ActiveRecord::Base.connection_handler.clear_all_connections!
  true
end

Bench::Remedy.sick("Redmine's workers, not preloaded", rule: :unshared,
                                                       advice: /preload/) do |trial|
  boot.call && Process.warmup if trial.remedy
  Bench::Cluster.run(trial) { (trial.remedy || boot.call) && redmine.browse(25) }
end

Bench::Remedy.sick("Redmine's workers, preloaded", rule: :unshared, advice: /warmup/) do |trial|
  boot.call
  Process.warmup if trial.remedy
  Bench::Cluster.run(trial) { redmine.browse(25) }
end

Bench::Remedy.healthy "Redmine's workers, warmed up" do |trial|
  boot.call && Process.warmup
  Bench::Cluster.run(trial) { redmine.browse(25) }
end
