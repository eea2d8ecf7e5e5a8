# frozen_string_literal: true

require_relative "integrations/delayed_job"
require_relative "integrations/resque"
require_relative "request"

module VernierRs
  # Makes a job a request, whichever library runs it.
  module Jobs
    class << self
      # Is called when a worker has taken a job from its queue.
      attr_accessor :on_work

      # For the libraries that are loaded, and that have no middleware for the application to add.
      def install = [ResqueJobs, DelayedJobs].each(&:install)

      # +due+ is when the job could first have run.
      def run(name, queue, id = nil, due = nil, &)
        Request.new(name, { job: name, queue: }, id, Request.queued_since(due)).run(&)
      end

      # Whether a job of that class only passes +data+ on to Active Job.
      def wraps_active_job?(name, data)
        name&.start_with?("ActiveJob::QueueAdapters::") && data.is_a?(Hash)
      end

      # The record has the Active Job's id, by which ActiveJobLabels knows not to make another.
      def run_active_job(data, queue, &)
        due = data.values_at("scheduled_at", "enqueued_at").filter_map { time_in(_1) }.max
        run(data["job_class"], queue, data["job_id"], due, &)
      end

      private

      def time_in(text)
        Time.new(text) if text.is_a?(String)
      rescue ArgumentError
        nil
      end
    end
  end
  private_constant :Jobs
end
