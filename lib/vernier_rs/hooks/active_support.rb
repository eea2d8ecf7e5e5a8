# frozen_string_literal: true

require_relative "active_support/events"
require_relative "active_support/subscriber"

module VernierRs
  module Hooks
    # <tt>hooks: :rails</tt> turns Active Support's notifications into markers.
    #
    # The hook waits for the application to load Active Support. Loading it here might pick another
    # version than the application's bundle has.
    class ActiveSupport
      # Names that begin with "!" are Rails's own, for each template that it looks at.
      PUBLIC_EVENTS = /\A(?!!)/
      private_constant :PUBLIC_EVENTS

      # The block, if given, says whether the event that is ending now is wanted.
      def initialize(collector, &is_wanted)
        @subscriber = Subscriber.new(collector, is_wanted)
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

      def pattern = PUBLIC_EVENTS

      def ready?(notifications) = notifications.respond_to?(:notifier) && notifications.notifier

      def subscribe
        @load_trace&.disable
        even_in_a_trap do
          @subscription = ::ActiveSupport::Notifications.monotonic_subscribe(pattern, @subscriber)
        end
      end

      # A trap can't take Active Support's lock. The code that it interrupted may hold it, so the
      # wait is short.
      def even_in_a_trap(&)
        yield
      rescue ThreadError
        Thread.new(&).join(1)
      end
    end
  end
end
