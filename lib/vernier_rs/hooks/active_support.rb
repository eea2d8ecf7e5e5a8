# frozen_string_literal: true

require_relative "active_support/events"

module VernierRs
  module Hooks
    # <tt>hooks: :rails</tt> turns Active Support's notifications into markers.
    #
    # It never loads Active Support, which might be another version than the application's bundle
    # has. It waits for the application to.
    class ActiveSupport
      # Names that begin with "!" are Rails's own, for each template that it looks at.
      PUBLIC_EVENTS = /\A(?!!)/
      private_constant :PUBLIC_EVENTS

      # The block, if given, says whether the event that is ending now is wanted.
      def initialize(collector, &is_wanted)
        @collector = collector
        @is_wanted = is_wanted
        @subscription = @load_trace = nil
      end

      def enable
        if defined?(::ActiveSupport::Notifications) && ready?(::ActiveSupport::Notifications)
          return subscribe
        end

        name_of = Module.instance_method(:name)
        @load_trace = TracePoint.new(:end) do |point|
          if name_of.bind_call(point.self) == "ActiveSupport::Notifications" && ready?(point.self)
            subscribe
          end
        end
        @load_trace.enable
      end

      def disable
        @load_trace&.disable
        subscription = @subscription
        @subscription = nil
        even_in_a_trap { ::ActiveSupport::Notifications.unsubscribe(subscription) } if subscription
      end

      def firefox_marker_schema = Events.schemas

      private

      def ready?(notifications) = notifications.respond_to?(:notifier) && notifications.notifier

      def subscribe
        @load_trace&.disable
        even_in_a_trap do
          notifications = ::ActiveSupport::Notifications
          @subscription = notifications.monotonic_subscribe(PUBLIC_EVENTS) do |*event|
            record(event) if @is_wanted.nil? || @is_wanted.call
          end
        end
      end

      # A trap can't take Active Support's lock. The code that it interrupted may hold it, so the
      # wait is short.
      def even_in_a_trap(&)
        yield
      rescue ThreadError
        Thread.new(&).join(1)
      end

      # An event that was only published has no times. Whatever else is odd, the application must
      # not see an error.
      def record(event)
        name, start, finish, _id, payload = event
        return unless start.is_a?(Float) && finish.is_a?(Float)

        data = Events.data(name, payload)
        data[:cause] = { stack: @collector.stack_table.current_stack(2) } if name == Events::SQL
        @collector.add_marker(name:, start: (start * 1e9).round,
                              finish: (finish * 1e9).round, data:)
      rescue StandardError => e
        Options.warn_once("a #{name.inspect} notification got no marker: #{e.class}")
      end
    end
  end
end
