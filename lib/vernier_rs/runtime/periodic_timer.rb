# frozen_string_literal: true

require_relative "background_thread"
require_relative "clock"
require_relative "trap_safe_lock"

module VernierRs
  # Calls its block every so many seconds on a thread of its own, and skips the calls that it is too
  # late for. If the program kills the thread, it calls +if_killed+.
  class PeriodicTimer
    def initialize(name, seconds, if_killed:, priority: nil, &tick)
      @stop = Queue.new
      pid = Process.pid
      @thread = BackgroundThread.quiet(name, priority:) do
        run(seconds, &tick)
      ensure
        if_killed.call if !@stop.closed? && Thread.main.alive? && pid == Process.pid
      end
    end

    # Waits for the call that is under way, if any, unless that may be waiting for the caller.
    def stop
      @stop.close
      @thread.join unless @thread == Thread.current || TrapSafeLock.any_owned?
    end

    private

    def run(seconds)
      due = Clock.seconds
      loop do
        now = Clock.seconds
        due += seconds * (((now - due) / seconds).floor.clamp(0..) + 1)
        @stop.pop(timeout: due - now)
        break if @stop.closed?

        yield
      end
    end
  end
  private_constant :PeriodicTimer
end
