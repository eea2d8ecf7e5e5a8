# frozen_string_literal: true

module VernierRs
  VERSION = "0.1.0"
end
