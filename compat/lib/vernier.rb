# frozen_string_literal: true

require "vernier_rs"

# Vernier's names for vernier_rs. The classes are the same objects.
module Vernier
  VERSION = "1.11.0"

  (VernierRs.constants - [:VERSION]).each { |name| const_set(name, VernierRs.const_get(name)) }

  class << self
    VernierRs.singleton_methods(false).each do |name|
      define_method(name, &VernierRs.method(name))
    end
  end
end

require_relative "vernier/quirks"
require_relative "vernier/wording"
