# frozen_string_literal: true

Sidekiq.configure_server { |config| config.server_middleware { |chain| chain.add VernierRs::SidekiqMiddleware } }
