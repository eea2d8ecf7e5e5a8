# frozen_string_literal: true

require "rails/railtie"
require_relative "../vernier_rs"
require_relative "rails/helpers"
require_relative "rails/setup"

module VernierRs
  # <tt>require "vernier_rs/rails"</tt> makes every request and job a record. What is to be recorded
  # is set in <tt>config.vernier_rs</tt>.
  class Railtie < ::Rails::Railtie
    attr_reader :setup

    config.vernier_rs = Setup::Settings.new

    initializer "vernier_rs.install", after: :load_config_initializers do |app|
      next if app.config.vernier_rs.enabled == false

      setup = @setup = Setup.new(app.config.vernier_rs, root: app.root, logger: ::Rails.logger)
      app.middleware.unshift(Setup::Outermost, setup)
      Helpers.install
      ActiveSupport.on_load(:active_job) do
        include ActiveJobLabels

        ActiveJob::Callbacks.singleton_class.set_callback(:execute, :before) { setup.start_for_job }
      end
      Jobs.on_work = -> { setup.start_worker }
      app.config.after_initialize { Jobs.install }
      next unless defined?(::Sidekiq)

      ::Sidekiq.configure_server do |sidekiq|
        sidekiq.server_middleware { |chain| chain.prepend(SidekiqMiddleware) }
        sidekiq.on(:startup) { setup.start_worker }
      end
    end

    server { instance.setup&.start }
    console { instance.setup&.decline }
    runner { instance.setup&.decline }
  end
end
