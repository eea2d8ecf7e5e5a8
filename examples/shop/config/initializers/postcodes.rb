# frozen_string_literal: true

# The codes that the shop delivers to.
POSTCODES = Array.new(9000) { |number| format("%05d", number * 7) }
                 .each_with_object([]) { |code, known| known << code unless known.include?(code) }
                 .freeze
