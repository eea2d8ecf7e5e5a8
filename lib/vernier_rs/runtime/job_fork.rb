# frozen_string_literal: true

require_relative "../roots"
require_relative "labels"
require_relative "patience"

module VernierRs
  # Tells whether this process was forked for a job. Such a child runs that job on its main thread,
  # or was forked in the middle of it. A child that serves HTTP is a worker in its own right, and so
  # is a child with several jobs, once it is no longer short-lived.
  module JobFork
    @pid = @worker_pid = @first_job = nil
    @has_more = @serves = false

    class << self
      # Call with each outermost request or job. +serves+ says that it came over HTTP.
      def note(job, serves:)
        return unless on_forked_thread?

        unless @pid == Process.pid
          @first_job = job
          @serves = false
          @pid = Process.pid
        end
        @serves = true if serves
        @has_more = !@first_job.equal?(job)
      end

      def current?
        return false if @serves || @pid != Process.pid

        !@has_more || Native.seconds_since_fork < Patience::SHORT_LIFE
      end

      # Call in a parent whose child has lived only for a job.
      def expect_more
        @worker_pid = Process.pid
        # Each child would otherwise look these folders up.
        Roots.describe(nil)
      end

      # Whether the parent has forked for a job before. Such a child starts as little as it can.
      def expected? = @worker_pid == Process.ppid

      def on_forked_thread?
        Thread.current == Thread.main && Native.seconds_since_fork && Ractor.current == Labels::MAIN
      end
    end
  end
  private_constant :JobFork
end
