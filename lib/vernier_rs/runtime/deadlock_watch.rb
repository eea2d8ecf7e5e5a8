# frozen_string_literal: true

require_relative "clock"
require_relative "threads"

module VernierRs
  # Decides when to have Ruby look for a deadlock, which it never finds by itself while the clock
  # thread is in a timed sleep. The clock thread calls #look about every INTERVAL seconds.
  #
  # A program that seems stuck may be waiting for a period from +on_flush+. So such a flusher
  # delivers a period early, and Ruby is asked only if that wakes none of the program's threads.
  class DeadlockWatch
    INTERVAL = 0.4
    # How long none of the program's threads must have run, in seconds.
    STILLNESS = 1

    def initialize
      @stillness = STILLNESS
      # :moving, :still, :draining until the gem's threads are idle, and then :checked.
      @state = :moving
      @since = @awaited_interval = nil
    end

    # No timer may ring while this is true, or a slow sink might never be idle.
    def draining? = @state == :draining

    def look(timers)
      return reset unless seems_stuck?

      are_all_asleep = Threads.all.grep(BackgroundThread).all? do |thread|
        thread.equal?(Thread.current) || Threads.sleeps_forever?(thread)
      end
      return begin_stillness if Native.program_has_run?
      return drain_if_due(timers.select(&:awaited?)) if @state == :still

      check if are_all_asleep
    end

    def reset
      Native.stop_watching_program unless @state == :moving
      change_to(:moving)
    end

    private

    def seems_stuck?
      return false if Thread.ignore_deadlock || !Threads.sleeps_forever?(Thread.main)

      Threads.all.grep_v(BackgroundThread).all? { |thread| Threads.sleeps_forever?(thread) }
    end

    def begin_stillness
      change_to(:still)
      @since = Clock.seconds
    end

    # A program that an early period woke depends on periods, so it gets the later ones on time.
    def change_to(state)
      @stillness = STILLNESS + @awaited_interval if draining? && @awaited_interval
      @state = state
    end

    def drain_if_due(awaited)
      return if Clock.seconds - @since < @stillness

      @state = :draining
      @awaited_interval = awaited.each(&:ring).map(&:seconds).max
    end

    # A wait for a Ractor, or for IO among M:N threads, looks the same, and Ruby raises nothing.
    def check
      @state = :checked
      Native.check_for_deadlock
    end
  end
  private_constant :DeadlockWatch
end
