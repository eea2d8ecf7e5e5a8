# frozen_string_literal: true

module VernierRs
  # Tells the running request what only Rails knows: its queries, and which work on other threads is
  # for it.
  module Helpers
    UNCOUNTED = %w[SCHEMA TRANSACTION].freeze

    # An object with these methods is the cheapest kind of subscriber.
    module Queries
      def self.start(_name, _id, _payload) = nil

      def self.finish(_name, _id, payload)
        Request.current&.count_query unless payload[:cached] || UNCOUNTED.include?(payload[:name])
      end

      # A query that +load_async+ made comes afterwards.
      def self.publish_event(event) = finish(nil, nil, event.payload)
    end

    # Rails 8 runs such an action on a pool.
    module Live
      def new_controller_thread(&action)
        chain = Fiber[Labels::KEY]
        super { Request.work_for(chain, &action) }
      end
    end

    # For +load_async+.
    module FutureResult
      def schedule!(...)
        @vernier_rs_labels = Fiber[Labels::KEY]
        super
      end

      def execute_or_skip = Request.work_for(@vernier_rs_labels) { super }
    end

    def self.install
      Request.counts_queries = true
      ::ActiveSupport::Notifications.subscribe("sql.active_record", Queries)
      ::ActiveSupport.on_load(:action_controller) { ::ActionController::Live.prepend(Live) }
      ::ActiveSupport.on_load(:active_record) { ::ActiveRecord::FutureResult.prepend(FutureResult) }
    end
  end
  private_constant :Helpers
end
