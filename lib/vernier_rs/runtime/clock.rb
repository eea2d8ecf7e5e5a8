# frozen_string_literal: true

module VernierRs
  # The monotonic clock.
  module Clock
    class << self
      def seconds = Process.clock_gettime(Process::CLOCK_MONOTONIC)

      def nanoseconds = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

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
