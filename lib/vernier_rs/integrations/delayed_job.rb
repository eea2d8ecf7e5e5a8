# frozen_string_literal: true

module VernierRs
  # A plugin for Delayed Job that makes each job a record. Each new worker makes one.
  class DelayedJobs
    class << self
      def install
        plugins = ::Delayed::Worker.plugins if defined?(::Delayed::Worker.plugins)
        return if plugins.nil? || plugins.include?(self)

        ::Delayed::Worker.plugins += [self]
        # Asking for the life cycle would make it, without the plugins that are yet to be added.
        new if ::Delayed::Worker.instance_variable_get(:@lifecycle)
      end

      # Delayed Job's own name for a job may have its arguments in it.
      def run(job, &)
        payload = payload_of(job)
        data = payload.instance_variable_get(:@job_data)
        name = name_of(payload)
        return Jobs.run_active_job(data, job.queue, &) if Jobs.wraps_active_job?(name, data)

        Jobs.run(name, job.queue, job.id, job.run_at, &)
      end

      private

      # The job will raise the same error itself.
      def payload_of(job)
        job.payload_object
      rescue StandardError
        nil
      end

      def name_of(payload)
        return "(unreadable job)" if payload.nil?
        return payload.class.name unless payload.is_a?(::Delayed::PerformableMethod)

        receiver = payload.object
        "#{(receiver in Module) ? "#{receiver.name}." : "#{receiver.class}#"}#{payload.method_name}"
      end
    end

    def initialize
      lifecycle = ::Delayed::Worker.lifecycle
      lifecycle.before(:perform) { Jobs.on_work&.call }
      lifecycle.around(:invoke_job) { |job, &work| DelayedJobs.run(job) { work.call(job) } }
    end
  end
  private_constant :DelayedJobs
end
