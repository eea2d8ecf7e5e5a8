# frozen_string_literal: true

module VernierRs
  # Makes each of Resque's jobs a record.
  #
  # Many plugins wrap Resque::Job's methods by +alias+, which would loop with a prepended module. So
  # each job is extended instead.
  module ResqueJobs
    # Is prepended to Resque::Job's singleton class.
    module Making
      def new(...) = super.extend(ResqueJobs)
    end

    def self.install
      ::Resque::Job.singleton_class.prepend(Making) if defined?(::Resque::Job)
    end

    # The worker calls this with each job that it has taken, before it forks.
    def worker=(worker)
      Jobs.on_work&.call
      super
    end

    def perform
      name = payload["class"].to_s
      return Jobs.run(name, queue) { super } unless Jobs.wraps_active_job?(name, args&.first)

      Jobs.run_active_job(args.first, queue) { super }
    end
  end
  private_constant :ResqueJobs
end
