# frozen_string_literal: true

require_relative "../request"
require_relative "../runtime/clock"
require_relative "../runtime/load_watch"

module VernierRs
  # <tt>hooks: :sequel</tt> makes a marker of each Sequel query, and counts it in its request.
  class SequelHook
    MARKER = "sql.sequel"
    FIELDS = %i[sql name].freeze
    TRANSACTION_WORDS = %w[BEGIN COMMIT ROLLBACK SAVEPOINT RELEASE].freeze
    # The fiber-local variable that has a query while Sequel runs it.
    RUNNING = :vernier_rs_query

    # The extension asks a query's connection for this name, which decides how quotes are read.
    Adapter = Struct.new(:adapter_name)
    ADAPTERS = Hash.new { |all, type| all[type] = Adapter.new(type.to_s) }

    # Every adapter sends its statements through this method. The module is included in each
    # adapter's class. Prepended to Sequel::Database, it would loop with a gem that wraps the method
    # by +alias+.
    module Queries
      def log_connection_yield(sql, *)
        return super if SequelHook.enabled.empty?

        begin
          query = SequelHook.begin_query(sql, database_type)
          super
        ensure
          SequelHook.end_query if query
        end
      end
    end

    # For the adapters that are loaded later.
    module Adapters
      def inherited(adapter)
        super
        adapter.include(Queries)
      end
    end

    @enabled = []

    class << self
      attr_accessor :enabled

      def install
        ::Sequel::Database.singleton_class.prepend(Adapters)
        ::Sequel::Database.subclasses.each { |adapter| adapter.include(Queries) }
      end

      # SQLite's adapter yields rows while its query runs. The first query that the application
      # sends from there ends the outer one, so that no time counts twice.
      def begin_query(sql, type)
        end_query
        name = "TRANSACTION" if sql.is_a?(String) && sql.start_with?(*TRANSACTION_WORDS)
        Request.current&.count_query unless name
        Thread.current[RUNNING] = { sql:, name:, connection: ADAPTERS[type], start: Clock.seconds }
      end

      def end_query
        query = Thread.current[RUNNING] or return

        Thread.current[RUNNING] = nil
        enabled.each { |hook| hook.mark(query) }
      end
    end

    def initialize(collector)
      @collector = collector
      @watch = LoadWatch.new("Sequel::Database") { defined?(::Sequel::Database) }
    end

    def enable
      SequelHook.enabled += [self]
      Request.query_counters += 1
      @watch.start { SequelHook.install }
    end

    def disable
      @watch.stop
      Request.query_counters -= 1
      SequelHook.enabled -= [self]
    end

    def firefox_marker_schema = [Hooks::ActiveSupport.const_get(:Events).schema(MARKER, FIELDS)]

    # The application must not see an error.
    def mark(query)
      Native.add_notification(@collector, Request.current&.query_track, MARKER, query[:start],
                              Clock.seconds, FIELDS, query)
    rescue StandardError => e
      Options.warn_once("a query of Sequel's got no marker: #{e.class}")
    end
  end
  private_constant :SequelHook
end
