# frozen_string_literal: true

# The intervals of a round's profiles. In some rounds all are long enough for CPU timers to sample.
module Intervals
  # The first is the outermost profile's.
  def self.of(seed) = seed % 11 < 3 ? [5000, 10_000] : [50, 10, 50, 700, 5000]
end
