# frozen_string_literal: true

# The base of the shop's models.
class ApplicationRecord < ActiveRecord::Base
  primary_abstract_class
end
