# frozen_string_literal: true

ENV["BUNDLE_GEMFILE"] ||= File.expand_path("../Gemfile", __dir__)
require "bundler/setup"
require "logger"
require "rails"
require "action_controller/railtie"
require "active_record/railtie"
Bundler.require
require "vernier_rs/rails"

module Shop
  # Where the database, the logs and the profiles go.
  DATA = ENV.fetch("SHOP_DATA") { File.expand_path("../tmp", __dir__) }

  # A shop with eight faults in it, for docs/tutorial.md.
  class Application < Rails::Application
    config.load_defaults 7.2
    config.eager_load = true
    config.enable_reloading = false
    config.yjit = ENV["SHOP_YJIT"] != "0"
    config.secret_key_base = SecureRandom.hex
    config.logger = ActiveSupport::Logger.new(File.join(DATA, "rails.log"))
                                         .then { ActiveSupport::TaggedLogging.new(_1) }
    config.log_level = ENV.fetch("SHOP_LOG_LEVEL", "warn")
    config.log_tags = [:request_id]

    # It listens on loopback alone, so anyone who can reach it may profile it.
    config.vernier_rs.permit = ->(_request) { true }
    config.vernier_rs.output_dir = ENV.fetch("PROFILES", nil)
    config.vernier_rs.hooks = :rails
    config.vernier_rs.listen = true
  end
end
