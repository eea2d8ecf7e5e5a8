# frozen_string_literal: true

module VernierRs
  # Marks a flusher's sink as one of the gem's own: its +to_s+ names it in a log, and it keeps no
  # Result after +call+, so that can be freed at once.
  module BuiltInSink; end
  private_constant :BuiltInSink
end
