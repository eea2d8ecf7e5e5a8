# frozen_string_literal: true

require_relative "clock"
require_relative "windows"

module VernierRs
  # Lets a flusher's collector serve as a window too, so that one recording does for both.
  #
  # A flushed period is kept only while a request that it has a part of may yet prove slow, or
  # while another process may ask for the window. Each change is one step on a Hash, so there is no
  # lock.
  class RecentPeriods
    # An abandoned request never lets go, so past this many holds the oldest is forgotten.
    MOST_HOLDS = 10_000

    def initialize(collector, seconds)
      @collector = collector
      @length = (seconds * 1e9).round
      @holds = {}.compare_by_identity
      @ends = {}.compare_by_identity
      collector.__send__(:after_flush=, method(:add))
    end

    def start = Windows.add(self)

    def forget
      @holds.clear
      drop_until(Float::INFINITY)
    end

    def state = @collector.state

    # Keeps what is recorded from that time on, until #let_go gets the returned key.
    def hold(time)
      @holds.shift if @holds.size >= MOST_HOLDS
      Object.new.tap { @holds[_1] = time }
    end

    def let_go(key)
      @holds.delete(key)
      drop_unheld unless @ends.empty?
    end

    # A Result of that range of nanoseconds, or of the whole window. So short a time has too few
    # sampled objects to estimate from, so those are left out.
    def snapshot(span = Clock.nanoseconds.then { (_1 - @length).clamp(0..).._1 })
      parts = @collector.__send__(:with_snapshot) do |newest|
        [*@ends.to_a.filter_map { |result, time| result.dup if time > span.begin }, newest]
      end
      whole = parts.one? ? parts.first : Result.merge(parts)
      Native.clip(whole, span.begin, span.end, false)
    ensure
      [*parts, whole].compact.each { Native.release(_1) }
    end

    private

    # The sinks free the result, so this keeps a copy, which shares its data.
    def add(result)
      now = Clock.nanoseconds
      @ends[result.dup] = now
      drop_until(now - @length)
      drop_unheld
    end

    def drop_unheld = Windows.fetchable || drop_until(@holds.values.min || Float::INFINITY)

    def drop_until(time)
      @ends.to_a.each do |result, ended|
        Native.release(result) if ended <= time && @ends.delete(result)
      end
    end
  end
  private_constant :RecentPeriods
end
