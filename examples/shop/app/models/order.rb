# frozen_string_literal: true

# One purchase.
class Order < ApplicationRecord
  belongs_to :customer
end
