# frozen_string_literal: true

module VernierRs
  class Middleware
    module Integrations
      # Names a request as its Sinatra route begins, while the script name is still the mount's.
      module Sinatra
        def self.loaded? = defined?(::Sinatra::Base)

        def self.install = ::Sinatra::Base.prepend(Base)

        def self.pattern(env) = env["sinatra.route"]&.[](/ (.*)/, 1)

        # Prepended to Sinatra::Base.
        module Base
          private

          def route_eval(...)
            exchange = Exchange.routed_by(env)
            Sinatra.pattern(env)&.then { exchange.routed(env, _1) } if exchange
            super
          end
        end
      end
    end
  end
end
