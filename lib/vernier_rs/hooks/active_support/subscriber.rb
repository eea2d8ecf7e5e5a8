# frozen_string_literal: true

require_relative "events"

module VernierRs
  module Hooks
    class ActiveSupport
      # Hands each notification to the extension. This isn't a block, since Rails may copy a block
      # to share it between Ractors.
      class Subscriber
        def initialize(collector, is_wanted)
          @collector = collector
          @is_wanted = is_wanted
        end

        # An event that was only published has any arguments, and no times. Whatever else is odd,
        # the application must not see an error.
        def call(name, start = nil, finish = nil, _id = nil, payload = nil, *) # rubocop:disable Metrics
          return unless start.is_a?(Float) && finish.is_a?(Float)
          return if @is_wanted && !@is_wanted.call

          fields = Events::FIELDS[name] || Events::NONE
          payload = Events.derive(fields, payload) if Events::DERIVED[name] && payload.is_a?(Hash)
          # A query belongs to its request, whichever thread sent it.
          track = Request.current&.query_track if name == "sql.active_record"
          Native.add_notification(@collector, track, name, start, finish, fields, payload)
        rescue StandardError => e
          Options.warn_once("a #{name.inspect} notification got no marker: #{e.class}")
        end
      end
      private_constant :Subscriber
    end
  end
end
