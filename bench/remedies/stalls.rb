# frozen_string_literal: true

require "tmpdir"
require_relative "../../test/support/frameworks"
require_relative "../support/real_redmine"

# The cost is how late another fiber's timer is, beyond the 20 ms that a turn may take.
Bench::Remedy.sick "Rouge in an Async task", rule: :blocked_event_loop, advice: /Yield/ do |trial|
  $LOAD_PATH.unshift(*Frameworks.unpacked("async"))
  %w[async rouge].each { require _1 }
  sources = File.readlines(Rouge.method(:highlight).source_location.first).join.then { [_1] * 200 }
  Rouge.highlight(sources.first, "ruby", "html")
  late = 0
  trial.measure do
    Async do |task|
      timer = task.async { loop { late += [Work.timed { sleep 0.001 } - 0.02, 0].max } }
      sources.each { Rouge.highlight(_1, "ruby", "html") && trial.remedy && sleep(0) }
      sleep(0.01) && timer.stop
    end
  end
  trial.cost = late
end

# SQLite's own busy timeout sleeps with the GVL, and a handler in Ruby doesn't.
Bench::Remedy.sick "Redmine, beside a busy SQLite", rule: :cpu_starved, advice: /release/ do |trial|
  redmine = Bench::RealRedmine
  redmine.boot(yjit: false)
  redmine.browse(10)
  Dir.mktmpdir do |folder|
    owner, waiter = Array.new(2) { SQLite3::Database.new("#{folder}/locked.sqlite3") }
    owner.execute("BEGIN EXCLUSIVE")
    waiter.busy_timeout = 2000
    waiter.busy_handler { |tries| sleep(0.1) && tries < 20 } if trial.remedy
    write = proc do
      waiter.execute("BEGIN EXCLUSIVE")
    rescue SQLite3::BusyException
      nil
    end
    trial.measure { [Thread.new(&write), Thread.new { redmine.browse(30) }].each(&:join) }
  end
end
