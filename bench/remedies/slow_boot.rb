# frozen_string_literal: true

require "tmpdir"
require_relative "../support/real_redmine"
require_relative "../support/real_tools"

redmine = Bench::RealRedmine

Bench::Remedy.sick "Redmine, a slow after_initialize", rule: :slow_boot,
                                                       advice: /first needed/ do |trial|
  rates = -> { @rates ||= `sleep 1.2` }
  trial.measure do
    redmine.boot { Rails.application.config.after_initialize { rates.call unless trial.remedy } }
  end
end

Bench::Remedy.sick "Redmine, no Bootsnap", rule: :slow_boot, advice: /bootsnap/ do |trial|
  Dir.mktmpdir do |cache_dir|
    boot = proc do
      require "bootsnap" if trial.remedy
      require "#{ENV.fetch("REDMINE")}/config/boot"
      Bootsnap.setup(cache_dir:, development_mode: false) if trial.remedy
      redmine.boot
    end
    # The first boot fills the cache.
    Process.wait(fork { boot.call && exit!(0) }) if trial.remedy
    trial.measure(&boot)
  end
end

Bench::Remedy.sick "RSpec, a gem that no example uses", rule: :slow_boot,
                                                        advice: /require: false/ do |trial|
  Bench::RealTools.rspec(trial, helper: trial.remedy ? "" : 'require "rubocop"')
end
