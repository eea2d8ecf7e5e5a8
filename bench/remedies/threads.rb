# frozen_string_literal: true

require_relative "../support/loaded_puma"

puma = Bench::LoadedPuma
twice = /twice as many processes/

Bench::Remedy.healthy "Puma, 3 threads and 3 clients" do |trial|
  puma.new(trial, puma::PAGE, yjit: true).serve(threads: 3, clients: 3)
end

Bench::Remedy.sick "Puma, 8 threads that compute", rule: :gvl_contention, advice: twice do |trial|
  server = puma.new(trial, puma::PAGE)
  server.serve(threads: server.advised(/(\d+) threads/, 8), clients: 8, requests: 80,
               processes: trial.remedy ? 2 : 1)
end

Bench::Remedy.sick "Puma, a queue for the CPU", rule: :saturated, advice: twice do |trial|
  puma.new(trial, puma::PAGE).serve(threads: 2, clients: 5, processes: trial.remedy ? 2 : 1)
end

Bench::Remedy.sick "Puma, a queue for threads", rule: :saturated, advice: /threads from/ do |trial|
  Upstream.open do |port|
    server = puma.new(trial) { Upstream.get(port, 0.2) }
    server.serve(threads: server.advised(/ to (\d+)/, 2), clients: 8, requests: 32)
  end
end

Bench::Remedy.sick "Puma, a pool that waits", rule: :pool_exhausted, advice: /Raise/ do |trial|
  Upstream.open do |port|
    server = puma.new(trial) { ActiveRecord::Base.transaction { Upstream.get(port, 0.2) } }
    server.serve(threads: 8, clients: 8, requests: 32, pool: server.advised(/least (\d+)/, 2))
  end
end

Bench::Remedy.sick "Puma, a pool that computes", rule: :pool_exhausted, advice: twice do |trial|
  server = puma.new(trial, puma::CHART) { ActiveRecord::Base.lease_connection }
  server.serve(threads: server.advised(/(\d+) threads/, 8), clients: 8, requests: 16,
               pool: server.advised(/pool of (\d+)/, 2), processes: trial.remedy ? 2 : 1)
end

Bench::Remedy.sick "Redmine, a PDF beside pages", rule: :gvl_contention, advice: /job/ do |trial|
  redmine = Bench::RealRedmine
  redmine.boot(yjit: false)
  export = proc { redmine.get("#{redmine::ISSUES}.pdf") }
  redmine.browse(5, [puma::PAGE]) && export.call
  pages = 0
  trial.measure(hooks: :rails) do
    worker = trial.remedy ? Process.detach(fork { export.call && exit! }) : Thread.new(&export)
    pages = Work.timed { redmine.browse(10, [puma::PAGE]) }
    worker.join
  end
  trial.cost = pages
end
