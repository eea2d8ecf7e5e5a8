# frozen_string_literal: true

require "rspec/expectations"
require_relative "budget"
require_relative "suite/rspec" if defined?(RSpec::Core)

module VernierRs
  # <tt>expect { ... }.to stay_within_budget(queries: 5, allocations: 20_000)</tt>
  class BudgetMatcher
    # What each example gains.
    module Methods
      def stay_within_budget(**limits) = BudgetMatcher.new(Budget.new(**limits))
    end

    include ::RSpec::Matchers::Composable

    attr_reader :failure_message

    def initialize(budget)
      @budget = budget
    end

    def matches?(block) = (@failure_message = @budget.overrun(&block)).nil?

    def description = "make #{@budget}"

    def failure_message_when_negated = "Expected the block not to #{description}"

    def supports_block_expectations? = true

    def supports_value_expectations? = false
  end

  private_constant :BudgetMatcher
end

RSpec::Matchers.include(VernierRs.const_get(:BudgetMatcher)::Methods)
