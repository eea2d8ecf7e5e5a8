# frozen_string_literal: true

require "monitor"
require "timeout"
require_relative "../support/loaded_puma"

puma = Bench::LoadedPuma
rule = :lock_contention
crowd = { threads: 4, clients: 4, requests: 16 }

[Mutex, Monitor].each do |kind|
  Bench::Remedy.sick "Redmine, HTTP under a #{kind}", rule:, advice: /Move that wait/ do |trial|
    Upstream.open do |port|
      lock = kind.new
      call = proc { Upstream.get(port, 0.15) }
      puma.new(trial) { trial.remedy ? call.call : lock.synchronize(&call) }.serve(**crowd)
    end
  end
end

Bench::Remedy.sick "Redmine, a semaphore of 1", rule:, advice: /limit/ do |trial|
  Upstream.open do |port|
    require "concurrent"
    semaphore = Concurrent::Semaphore.new(trial.remedy ? 4 : 1)
    puma.new(trial) { semaphore.acquire { Upstream.get(port, 0.15) } }.serve(**crowd)
  end
end

Bench::Remedy.sick "Redmine, one slow Logger", rule:, advice: /inside logger/ do |trial|
  require "logger"
  collector = [RbConfig.ruby, "-e", "sleep 0.015 while $stdin.read(100_000)"]
  loggers = Hash.new { |all, key| all[key] = Logger.new(IO.popen(collector, "w")) }
  server = puma.new(trial) { loggers[trial.remedy && Thread.current].info("x" * 1_000_000) }
  server.serve(**crowd)
end

Bench::Remedy.sick "Redmine, each chart under a lock", rule:, advice: /over processes/ do |trial|
  lock = Mutex.new
  server = puma.new(trial, puma::CHART)
  ApplicationController.around_action { |_, action| lock.synchronize(&action) }
  processes = trial.remedy ? 2 : 1
  server.serve(threads: 4 / processes, clients: 4, requests: 8, processes:)
end

Bench::Remedy.sick "Redmine, a PDF under a cache's lock", rule:, advice: /store the/ do |trial|
  redmine = Bench::RealRedmine
  redmine.boot(yjit: false)
  export = proc { redmine.get("#{redmine::ISSUES}.pdf") }.tap(&:call)
  lock = Mutex.new
  reads = 0
  trial.measure do
    writer = Thread.new { trial.remedy ? export.call : lock.synchronize(&export) }
    sleep 0.05
    reads = Work.timed { VernierRs.request("read") { lock.synchronize { nil } } }
    writer.join
  end
  trial.cost = reads
end

Bench::Remedy.sick "Redmine, two locks in two orders", rule: :deadlock, advice: /order/ do |trial|
  orders = [Mutex.new, Mutex.new].then { [_1, trial.remedy ? _1 : _1.reverse] }
  server = puma.new(trial) do
    first, second = orders.rotate!.first
    Timeout.timeout(1) { first.synchronize { sleep(0.05) && second.synchronize { nil } } }
  rescue Timeout::Error
    nil
  end
  server.serve(threads: 2, clients: 2, requests: 6)
end
