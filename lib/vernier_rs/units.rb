# frozen_string_literal: true

module VernierRs
  # Reads the numbers, durations and sizes that people type in flags and variables. Each method
  # returns nil for text that isn't one.
  module Units
    AMOUNT = /(\d[\d_]*(?:\.\d*)?|\.\d+)\s*([[:alpha:]]+)\s*/
    SECONDS = {
      %w[ns] => 1r / (10**9), %w[us µs μs usec] => 1r / (10**6), %w[ms msec] => 1r / 1000,
      %w[s sec secs second seconds] => 1, %w[m min mins minute minutes] => 60,
      %w[h hr hrs hour hours] => 3600, %w[d day days] => 86_400
    }.flat_map { |names, length| names.product([length]) }.to_h.freeze
    BYTES = %w[k m g t].each.with_index(1).flat_map do |prefix, power|
      { "" => 1000, "b" => 1000, "i" => 1024, "ib" => 1024 }
        .map { |ending, base| [prefix + ending, base**power] }
    end.to_h.merge("b" => 1).freeze

    class << self
      def number(text) = Integer(text, 10, exception: false) || Float(text, exception: false)

      # Such as "1.5s" or "1m30s". A bare number is in the unit that is asked for.
      def seconds(text) = number(text) || sum(text, SECONDS)&.to_f

      def microseconds(text)
        amount = number(text) || sum(text, SECONDS)&.*(10**6)
        amount.round if amount&.finite?
      end

      # A bare number has no meaning here.
      def nanoseconds(text) = sum(text, SECONDS)&.then { (_1 * (10**9)).round }

      # Such as "500MB" or "2GiB".
      def bytes(text) = (sum(text, BYTES) || sum("#{text}b", BYTES))&.floor

      private

      def sum(text, units)
        text = String.new(text, encoding: "UTF-8").scrub.strip.downcase
        return unless text.match?(/\A#{AMOUNT}+\z/o)

        parts = text.scan(AMOUNT).map { |number, unit| units[unit]&.*(number.to_r) }
        parts.sum if parts.all?
      end
    end
  end
  private_constant :Units
end
