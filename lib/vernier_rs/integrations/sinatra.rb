# frozen_string_literal: true

module VernierRs
  class Middleware
    module Integrations
      # Names a request as its Sinatra route begins, while the script name is still the mount's.
      module Sinatra
        def self.loaded? = defined?(::Sinatra::Base)

        def self.install
          ::Sinatra::Base.singleton_class.prepend(Applications)
          ::Sinatra::Base.subclasses.each { |app| app.include(Base) }
        end

        def self.pattern(env) = env["sinatra.route"]&.[](/ (.*)/, 1)

        # For the applications that are defined later.
        module Applications
          private

          def inherited(app)
            super
            app.include(Base)
          end
        end

        # Included in each application. Prepended to Sinatra::Base, it would loop with an agent that
        # wraps the same method by +alias+.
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
