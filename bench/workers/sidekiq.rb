# frozen_string_literal: true

# Prints [each round's throughput ratio, unprofiled jobs a second] for the shop's Sidekiq, with a
# flusher on and paused in turns.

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
  rounds = Array.new(Integer(ENV.fetch("ROUNDS", 200))) do
    [batch, flushed].shuffle.to_h { [_1, _1.call] }.values_at(batch, flushed)
  end
  flusher.stop
  puts JSON.generate([rounds.map { _1.reduce(:/) }, rounds.size * JOBS / rounds.sum(&:first)])
end
sidekiq.stop
