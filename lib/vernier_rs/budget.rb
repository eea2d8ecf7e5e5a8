# frozen_string_literal: true

require_relative "../vernier_rs"

module VernierRs
  # The most queries and allocations that a block may make.
  class Budget
    MOST_LINES = 5

    def initialize(queries: nil, allocations: nil)
      @limits = { queries:, allocations: }.compact
      raise ArgumentError, "a budget needs queries: or allocations:" if @limits.empty?

      @limits = @limits.to_h { |name, limit| [name, Check.count(name, limit, 0..(2**62), name)] }
    end

    # Runs the block, and returns what it spent too much on. Nil if it kept to the budget.
    def overrun(&)
      raise ArgumentError, "a budget needs a block" unless block_given?

      measured = Measurement.new(&)
      reports = @limits.filter_map { |name, limit| report(name, limit, measured.public_send(name)) }
      reports.join("\n") if reports.any?
    end

    def to_s = "at most #{@limits.map { |name, limit| "#{limit} #{name}" }.join(" and ")}"

    private

    def report(name, limit, counts)
      total = counts.values.sum
      return if total <= limit

      most = counts.max_by(MOST_LINES, &:last)
      lines = most.map { |source, count| "  #{count.to_s.rjust(total.to_s.size)} × #{source}" }
      ["Expected at most #{limit} #{name}, but there were #{total}:", *lines].join("\n")
    end
  end
  private_constant :Budget
end
