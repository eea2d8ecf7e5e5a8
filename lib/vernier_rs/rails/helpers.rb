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

    # A query of +load_async+, with its caller's labels. The query is a FutureResult, or after Rails
    # 8.1 a QueryIntent.
    AsyncQuery = Struct.new(:query, :labels) do
      def execute_or_skip = Request.work_for(labels) { query.execute_or_skip }
    end

    # Every version of Rails gives such a query to its connection pool.
    module ConnectionPool
      def schedule_query(query) = super(AsyncQuery.new(query, Fiber[Labels::KEY]))
    end

    @counts_queries = false

    def self.count_queries
      return if @counts_queries

      @counts_queries = true
      Request.query_counters += 1
      ::ActiveSupport::Notifications.subscribe("sql.active_record", Queries)
    end

    def self.install
      count_queries
      ::ActiveSupport.on_load(:action_controller) { ::ActionController::Live.prepend(Live) }
      ::ActiveSupport.on_load(:active_record) do
        ::ActiveRecord::ConnectionAdapters::ConnectionPool.prepend(ConnectionPool)
      end
    end
  end
  private_constant :Helpers
end
