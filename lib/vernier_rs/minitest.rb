# frozen_string_literal: true

require "minitest"
require_relative "budget"
require_relative "suite/minitest"

module VernierRs
  # What each Minitest test gains.
  module MinitestAssertions
    # Fails if the block makes more +queries:+ or +allocations:+, and says which lines made them.
    def assert_budget(**limits, &)
      overrun = Budget.new(**limits).overrun(&)

      assert overrun.nil?, overrun
    end
  end

  private_constant :MinitestAssertions
end

Minitest::Test.include(VernierRs.const_get(:MinitestAssertions))
