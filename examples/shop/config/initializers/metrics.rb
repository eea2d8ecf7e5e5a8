# frozen_string_literal: true

# Logs how many searches there have been, now and then.
searches = []
ActiveSupport::Notifications.subscribe("search.shop") do |event|
  searches << event
  Rails.logger.info("#{searches.size} searches") if (searches.size % 1000).zero?
end
