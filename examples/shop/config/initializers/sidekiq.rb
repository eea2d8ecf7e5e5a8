# frozen_string_literal: true

Sidekiq.configure_server do |config|
  config.server_middleware { |chain| chain.add VernierRs::SidekiqMiddleware }
end
