# frozen_string_literal: true

require_relative "../integrations/grape"
require_relative "../integrations/rails_router"
require_relative "../integrations/sinatra"

module VernierRs
  class Middleware
    # The frameworks whose patterns name a request. Each has a hook that tells the exchange of a
    # match, and can read the last match from the environment.
    module Routers
      ALL = [Integrations::Grape, Integrations::Sinatra, Integrations::RailsRouter].freeze
      CLASSES = %w[Grape::API Grape::API::Instance Sinatra::Base Rails::Engine].freeze

      @unhooked = ALL

      class << self
        # Hooks the frameworks that have been loaded.
        def install
          return unless Ractor.current == Ractor.main

          loaded, @unhooked = @unhooked.partition(&:loaded?)
          loaded.each(&:install)
        end

        # Such a router may take any word of the path for a value.
        def expected?(env)
          env.key?("action_dispatch.routes") || defined?(::Sinatra) || defined?(::Grape)
        end

        def known?(app)
          (app.is_a?(Module) ? app : app.class).ancestors.any? { CLASSES.include?(_1.name) }
        end

        # The match of a framework that was loaded after the middleware, and so had no hook.
        def unreported_pattern(env)
          @unhooked.each do |router|
            pattern = router.pattern(env) or next
            install
            return pattern
          end
          nil
        end
      end
    end
    private_constant :Routers
  end
end
