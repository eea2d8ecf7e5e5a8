# frozen_string_literal: true

module VernierRs
  # The extension's monotonic clock, which neither libfaketime nor a stub of Ruby's can move.
  module Clock
    class << self
      def seconds = nanoseconds / 1e9

      def nanoseconds = Native.now

      # Runs a block that makes a period's Result, and notes in it what that cost.
      def timing_flush
        wall = seconds
        cpu = thread_cpu_seconds
        result = yield
        result.meta[:flush] = { seconds: seconds - wall, cpu_seconds: thread_cpu_seconds - cpu }
        result
      end

      private

      def thread_cpu_seconds = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    end
  end
  private_constant :Clock
end
