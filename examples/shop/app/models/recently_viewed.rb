# frozen_string_literal: true

# What visitors have looked at.
module RecentlyViewed
  @pages = {}

  def self.remember(visit, product) = @pages[visit] = "#{product.name}: #{product.description}"
end
