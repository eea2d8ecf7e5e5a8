# frozen_string_literal: true

module VernierRs
  class Middleware
    module Integrations
      # Tells the exchange of each route that Rails tries, of its action, and of an exception that
      # Rails renders.
      module RailsRouter
        FORMAT = "(.:format)"
        PATTERNS = ObjectSpace::WeakKeyMap.new

        # Prepended to the classes that Rails hands a request to once a route has matched.
        module Endpoint
          def serve(request)
            exchange = Exchange.routed_by(request.env) or return super
            outer = exchange.mount
            RailsRouter.matched(exchange, request.env, self)
            _, headers = response = super
            exchange.declined(outer) if (headers["x-cascade"] || headers["X-Cascade"]) == "pass"
            response
          end
        end

        class << self
          def loaded?
            defined?(::ActionDispatch::Routing) && !::ActionDispatch.autoload?(:Routing) &&
              defined?(::ActionDispatch::Routing::RouteSet::Dispatcher) &&
              defined?(::ActionDispatch::Routing::Mapper::Constraints)
          end

          def install
            ::ActionDispatch::Routing::RouteSet::Dispatcher.prepend(Endpoint)
            ::ActionDispatch::Routing::Mapper::Constraints.prepend(Endpoint)
            ::ActiveSupport::Notifications.subscribe("start_processing.action_controller", self)
            ::ActionDispatch::DebugExceptions.register_interceptor { |_, error| rendering(error) }
          end

          # Rails 8.1 keeps the first answer of +route_uri_pattern+, so to ask at a mount would
          # change what an engine is told.
          def pattern(env)
            route = env["action_dispatch.route"]
            return env["action_dispatch.route_uri_pattern"]&.delete_suffix(FORMAT) unless route

            PATTERNS[route] ||= route.path.spec.to_s.delete_suffix(FORMAT).freeze
          end

          def matched(exchange, env, endpoint)
            pattern = pattern(env) or return
            if !endpoint.dispatcher? && mount?(exchange.mount, env, pattern)
              exchange.mounted(env, pattern, endpoint.app)
            else
              exchange.routed(env, pattern)
            end
          end

          # A format that isn't a Symbol is the client's text. Rails 7.0 tells no pattern.
          def start(_name, _id, payload)
            env = payload[:request]&.env or return
            exchange = Exchange.routed_by(env)
            return if exchange.nil? || exchange.action

            exchange.action = "#{payload[:controller]}##{payload[:action]}"
            exchange.format = payload[:format] if payload[:format].is_a?(Symbol)
            exchange.routed(env, exchange.action, nil) unless exchange.has_pattern
          end

          def finish(_name, _id, _payload) = nil

          private

          # A mount moves what it matched to the script name. At the root, that is nothing.
          def mount?(outer, env, pattern)
            return env["PATH_INFO"] != "/" if pattern == "/"

            before = outer.app ? outer.script_name : env["ORIGINAL_SCRIPT_NAME"]
            env["SCRIPT_NAME"].to_s.bytesize > before.to_s.bytesize
          end

          # The page for developers leaves no exception in the environment.
          def rendering(error)
            wrappers = ::ActionDispatch::ExceptionWrapper.wrapper_exceptions
            error = error.cause || error if wrappers.include?(error.class.name)
            Exchange.innermost&.exception ||= error.class
          end
        end
      end
    end
  end
end
