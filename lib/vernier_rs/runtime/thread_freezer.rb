# frozen_string_literal: true

require_relative "threads"

module VernierRs
  # Keeps the program's other threads from running between +exit!+ and the end of the process.
  # Saving a profile releases the GVL, and they would go on as if nothing had happened.
  #
  # Each thread stops at its next line or call. It goes on only while it holds a Mutex or a Monitor
  # that the saving wants, as a sink, a hook or a logger may.
  class ThreadFreezer
    EVENTS = %i[line call return c_call c_return b_call].freeze
    LIBRARY = "#{File.dirname(__dir__)}/".b.freeze
    POLL_MILLISECONDS = 10

    class << self
      # There is no way back.
      def freeze_others = others.then { new(_1).start if _1.any? }

      # Tracing rewrites all of the program's code, which takes far longer than a brief saving does.
      # So if no other thread is ready to run, this runs the block and keeps the GVL meanwhile.
      def briefly
        return if others.any? { |thread| Threads.status(thread)&.first }

        Native.keep_gvl(true)
        yield
      ensure
        Native.keep_gvl(false)
      end

      private

      def others = Threads.all.grep_v(BackgroundThread) - [Thread.current]
    end

    def initialize(threads)
      @frozen = {}.compare_by_identity
      threads.each { |thread| @frozen[thread] = true }
      @wanted = {}.compare_by_identity
    end

    def start
      trace = TracePoint.new(*EVENTS) do |point|
        @frozen.key?(Thread.current) ? hold(point.path.to_s.b) : note_use(point.self)
      end
      trace.enable(target_thread: nil)
    end

    private

    # A thread in the gem's own code, or in a built-in that this called, may hold a TrapSafeLock.
    def hold(path)
      return if path.start_with?(LIBRARY, "<internal:")

      Native.masking { Native.park(POLL_MILLISECONDS) until owns_wanted_lock? }
    end

    def note_use(receiver)
      is_lock = (receiver in Mutex) || (defined?(::Monitor) && (receiver in ::Monitor))
      @wanted[receiver] = true if is_lock
    end

    def owns_wanted_lock? = @wanted.keys.any? { _1.is_a?(Mutex) ? _1.owned? : _1.mon_owned? }
  end
  private_constant :ThreadFreezer
end
