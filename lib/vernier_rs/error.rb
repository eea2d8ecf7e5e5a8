# frozen_string_literal: true

module VernierRs
  # A failure of the profiler, other than a bad argument.
  class Error < RuntimeError
    # The profile, if the failure came after the work was recorded.
    attr_reader :result

    def initialize(message = nil, result: nil)
      super(message)
      @result = result
    end
  end
end
