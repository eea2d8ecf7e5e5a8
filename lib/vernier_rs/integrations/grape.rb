# frozen_string_literal: true

module VernierRs
  class Middleware
    module Integrations
      # Names a request as its Grape endpoint begins.
      module Grape
        class << self
          def loaded? = defined?(::Grape::API) && defined?(::ActiveSupport::Notifications)

          def install = ::ActiveSupport::Notifications.subscribe("endpoint_run.grape", self)

          # Each version has its own endpoints, and Grape matches only those that are declared.
          def pattern(env)
            arguments = env["grape.routing_args"]
            route = arguments && arguments[:route_info] or return
            origin = route.pattern.origin
            version = Array(route.version).map(&:to_s).find { _1 == arguments[:version] }
            version ? origin.sub(%r{/:version(?=/|\z)}) { "/#{version}" } : origin
          end

          def start(_name, _id, payload)
            env = payload[:env]
            exchange = Exchange.routed_by(env) or return
            pattern(env)&.then { exchange.routed(env, _1) }
          end

          def finish(_name, _id, _payload) = nil
        end
      end
    end
  end
end
