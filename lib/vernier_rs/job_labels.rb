# frozen_string_literal: true

require_relative "../vernier_rs"

module VernierRs
  # Sidekiq server middleware that makes each job a request, labelled with its class and its queue.
  class SidekiqMiddleware
    # An Active Job runs inside a wrapper, whose name says nothing.
    def call(_worker, job, queue, &)
      name = job["wrapped"] || job["class"]
      return yield if job["jid"] && Request.current&.id == job["jid"]

      Request.new(name, { job: name, queue: }, job["jid"], Request.queued_since(job["enqueued_at"]))
             .run(&)
    end
  end

  # Include this in an Active Job class to make each of its jobs a request.
  module ActiveJobLabels
    def self.included(job_class)
      job_class.around_perform { |job, work| ActiveJobLabels.perform(job, &work) }
    end

    # Sidekiq's middleware, or this module in a superclass, may have begun the request already.
    def self.perform(job, &)
      known = Request.current&.id
      return yield if known && [job.job_id, job.provider_job_id].include?(known)

      due = [job.scheduled_at, job.enqueued_at].grep(Time).max
      name = job.class.name
      Request.new(name, { job: name, queue: job.queue_name }, job.job_id, Request.queued_since(due))
             .run(&)
    end
  end
end
