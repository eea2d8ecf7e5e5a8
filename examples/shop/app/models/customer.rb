# frozen_string_literal: true

# Somebody who buys.
class Customer < ApplicationRecord
  has_many :orders
end
