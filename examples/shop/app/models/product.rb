# frozen_string_literal: true

# Something for sale.
class Product < ApplicationRecord
  def price = format("$%.2f", cents / 100.0)
end
