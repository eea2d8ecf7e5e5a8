# frozen_string_literal: true

require_relative "../vernier_rs"

module VernierRs
  # Sidekiq server middleware that makes each job a request, labelled with its class and its queue.
  class SidekiqMiddleware
    # An Active Job runs inside a wrapper, whose name says nothing.
    def call(_worker, job, queue, &)
      name = job["wrapped"] || job["class"]
      return yield if job["jid"] && Request.current&.id == job["jid"]

      Jobs.run(name, queue, job["jid"], job["enqueued_at"], &)
    end
  end

  # Include this in an Active Job class to make each of its jobs a request.
  module ActiveJobLabels
    def self.included(job_class)
      job_class.around_perform { |job, work| ActiveJobLabels.perform(job, &work) }
    end

    # The queue's own library, or this module in a superclass, may have begun the request already.
    def self.perform(job, &)
      outer = Request.current
      is_begun = outer&.id && [job.job_id, job.provider_job_id].include?(outer.id)
      return yield if is_begun

      due = [job.scheduled_at, job.enqueued_at].grep(Time).max
      Jobs.run(job.class.name, job.queue_name, job.job_id, due, &)
    rescue Exception => e # rubocop:disable Lint/RescueException
      # +retry_on+ and +discard_on+ keep the exception from the queue's library.
      outer.exception = e.class if is_begun
      raise
    end
  end
end
