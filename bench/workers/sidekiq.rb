# frozen_string_literal: true

# Prints [throughput ratio, unprofiled jobs a second] for the shop's Sidekiq, with a flusher on and
# paused in turns.

require "./config/environment"
require "tmpdir"
require_relative "../../test/support/work"

DONE = Queue.new
JOBS = 200

# Reads some rows, as most jobs do.
class PriceListJob
  include Sidekiq::Job

  def perform = DONE << Product.limit(30).map(&:price)
end

sidekiq = Sidekiq.configure_embed do |config|
  config.concurrency = 3
  config.logger.level = :warn
  config.server_middleware { |chain| chain.add VernierRs::SidekiqMiddleware }
end
sidekiq.run
batch = -> { Work.timed { PriceListJob.perform_bulk([[]] * JOBS) && JOBS.times { DONE.pop } } }
10.times { batch.call }

Dir.mktmpdir do |folder|
  collector = VernierRs::Collector.new(:wall, interval: 10_000)
  flusher = VernierRs::Flusher.new(collector, pattern: "#{folder}/latest.json.gz").start.pause
  flushed = -> { flusher.resume && batch.call.tap { flusher.pause } }
  times = Hash.new(0)
  turns = [batch, flushed]
  rounds = Integer(ENV.fetch("ROUNDS", 200))
  rounds.times { turns.shuffle.each { |turn| times[turn] += turn.call } }
  flusher.stop
  puts JSON.generate([times[batch] / times[flushed], rounds * JOBS / times[batch]])
end
sidekiq.stop
