# frozen_string_literal: true

require_relative "../vernier_rs"

module VernierRs
  # Sidekiq server middleware that labels each job with its class and its queue.
  class SidekiqMiddleware
    # An Active Job runs inside a wrapper, whose name says nothing.
    def call(_worker, job, queue, &)
      VernierRs.with_labels(job: job["wrapped"] || job["class"], queue:, &)
    end
  end

  # Include it in an Active Job class for the same labels.
  module ActiveJobLabels
    def self.included(job_class)
      job_class.around_perform do |job, work|
        VernierRs.with_labels(job: job.class.name, queue: job.queue_name, &work)
      end
    end
  end
end
