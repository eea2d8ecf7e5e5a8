# frozen_string_literal: true

require_relative "background_thread"
require_relative "clock"
require_relative "clock_thread"
require_relative "trap_safe_lock"

module VernierRs
  # Calls its block every so many seconds on a thread of its own, and skips the calls that it is too
  # late for. The ClockThread keeps the time.
  class PeriodicTimer
    attr_reader :seconds, :due

    # +awaited+ says that the program's threads may be waiting for what the block does. A +lazy+
    # timer has no thread until it first rings.
    def initialize(name, seconds, priority: nil, awaited: false, lazy: false, &tick)
      @seconds = seconds
      @is_awaited = awaited
      @due = Clock.seconds + seconds
      @rings = Queue.new
      @start_thread = -> { @thread = BackgroundThread.quiet(name, priority:) { run(&tick) } }
      @thread = (@start_thread.call unless lazy)
      ClockThread.add(self)
    end

    def awaited? = @is_awaited

    def ring_if_due(now)
      return if now < @due

      @due += @seconds * (((now - @due) / @seconds).floor + 1)
      ring
    end

    # A hook may have ended the thread.
    def ring
      @rings << true if @rings.empty?
      @start_thread.call unless @thread&.alive?
    rescue ClosedQueueError
      nil
    end

    # Waits for the call that is under way, if any, unless that may be waiting for the caller.
    def stop
      @rings.close
      ClockThread.remove(self)
      @thread&.join unless @thread == Thread.current || TrapSafeLock.any_owned?
    end

    private

    def run
      while @rings.pop && !@rings.closed?
        yield
        @rings.clear
      end
    end
  end
  private_constant :PeriodicTimer
end
