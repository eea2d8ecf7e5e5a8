# frozen_string_literal: true

require_relative "background_thread"
require_relative "clock"
require_relative "deadlock_watch"
require_relative "trap_safe_lock"

module VernierRs
  # The thread that rings every PeriodicTimer of the process, and lives as long as any does.
  #
  # Between periods no other thread of the gem's is in a timed sleep, so this thread alone could
  # hide a deadlock from Ruby. Its DeadlockWatch sees that it doesn't.
  class ClockThread
    @lock = TrapSafeLock.new
    @current = nil

    class << self
      def add(timer)
        exclusively do
          @current = new unless @current&.running?
          @current.add(timer)
        end
      end

      def remove(timer) = exclusively { @current.remove(timer) if @current&.running? }

      private

      def exclusively(&) = Native.masking { @lock.synchronize(&) }
    end

    def initialize
      @timers = []
      @changes = Queue.new
      @watch = DeadlockWatch.new
      @thread = BackgroundThread.quiet("clock") { run }
    end

    # False in a forked child too.
    def running? = @thread.alive? && !@changes.closed?

    def add(timer)
      @timers += [timer]
      @changes << true
    end

    def remove(timer)
      @timers -= [timer]
      @changes.close if @timers.empty?
    end

    private

    def run
      @next_look = Clock.seconds + DeadlockWatch::INTERVAL
      step until @changes.closed?
      @watch.reset
    end

    # A lack of memory or of threads may have passed by the next step.
    def step
      timers = @watch.draining? ? [] : @timers
      @changes.pop(timeout: [[@next_look, *timers.map(&:due)].min - Clock.seconds, 0].max)
      now = Clock.seconds
      timers.each { |timer| timer.ring_if_due(now) }
      return if now < @next_look

      @next_look = now + DeadlockWatch::INTERVAL
      @watch.look(@timers)
    rescue StandardError, NoMemoryError
      sleep DeadlockWatch::INTERVAL
    end
  end
  private_constant :ClockThread
end
