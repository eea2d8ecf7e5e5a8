# frozen_string_literal: true

module VernierRs
  module Output
    # The main thread's methods by their own weight, as a table of text.
    class Top < Base
      HEADINGS = %w[Samples % name].freeze
      private_constant :HEADINGS

      def initialize(profile, row_limit = 20)
        super(profile)
        @row_limit = row_limit
      end

      def output
        lines = [HEADINGS, *rows]
        widths = lines.transpose.map { |column| column.map(&:size).max }
        rule = "+#{widths.map { |width| "-" * (width + 2) }.join("+")}+"
        heading, *body = lines.map { |cells| row(cells, widths) }
        [rule, heading, rule, *body, rule].join("\n")
      end

      private

      def row(cells, widths)
        "| #{cells.zip(widths).map { |cell, width| cell.ljust(width) }.join(" | ")} |"
      end

      def rows
        weights = ranked(:method).each_with_object(Hash.new(0)) do |row, sums|
          sums[row[:name]] += row[:self]
        end
        whole = weights.values.sum
        heaviest = weights.select { |_, weight| weight.positive? }.max_by(@row_limit, &:last)
        heaviest.map do |name, weight|
          [weight.to_s, format("%.1f", 100.0 * weight / whole), printable(name)]
        end
      end
    end
  end
end
