# frozen_string_literal: true

require_relative "../runtime/load_watch"
require_relative "active_support/events"
require_relative "active_support/subscriber"

module VernierRs
  module Hooks
    # <tt>hooks: :rails</tt> turns Active Support's notifications into markers.
    class ActiveSupport
      # Names that begin with "!" are Rails's own, for each template that it looks at.
      PUBLIC_EVENTS = /\A(?!!)/
      private_constant :PUBLIC_EVENTS

      # The block, if given, says whether the event that is ending now is wanted.
      def initialize(collector, &is_wanted)
        @subscriber = Subscriber.new(collector, is_wanted)
        @subscription = nil
        @watch = LoadWatch.new("ActiveSupport::Notifications") { loaded? }
      end

      def enable = @watch.start { subscribe }

      def disable
        @watch.stop
        subscription = @subscription
        @subscription = nil
        even_in_a_trap { ::ActiveSupport::Notifications.unsubscribe(subscription) } if subscription
      end

      def firefox_marker_schema = Events.schemas

      private

      def pattern = PUBLIC_EVENTS

      def loaded?
        defined?(::ActiveSupport::Notifications.notifier) && ::ActiveSupport::Notifications.notifier
      end

      def subscribe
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
