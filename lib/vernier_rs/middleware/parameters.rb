# frozen_string_literal: true

module VernierRs
  class Middleware
    # The profiler's part of a query string. The rest is never parsed, so it may be as malformed as
    # the application allows.
    class Parameters
      # Each number's default and range. A short interval would let a client make the server do
      # little else.
      NUMBERS = { "vernier_interval" => [200, 100..1_000_000],
                  "vernier_allocation_interval" => [200, 0..1_000_000_000] }.freeze
      CHOICES = {
        "vernier_threads" => %w[current all], "vernier_format" => Format::ALL.map(&:name)
      }.freeze

      # Nil unless the query asks for a profile.
      def self.of(query)
        return unless query&.include?("vernier")

        pairs = query.b.split("&").map do |pair|
          pair.partition("=").values_at(0, 2).map { |part| unescape(part) }
        end
        new(pairs.select { |name, _| name.start_with?("vernier_") }.to_h) if pairs.assoc("vernier")
      end

      def self.unescape(text) = text.gsub(/%\h\h/n) { |escape| escape[1, 2].hex.chr }

      def initialize(given)
        @given = given
      end

      # What is wrong with the parameters, if anything.
      def problem
        @given.each do |name, value|
          wanted = wanted_instead(name, value)
          return "#{name.dump[1..-2]} must be #{wanted} (got #{value[0, 100].dump})" if wanted
        end
        nil
      end

      def format = Format.named(choice("vernier_format"))

      def options
        numbers = NUMBERS.to_h do |name, (default, _)|
          [name.delete_prefix("vernier_").to_sym, @given.fetch(name, default).to_i]
        end
        { **numbers, threads: choice("vernier_threads") }
      end

      private

      def choice(name) = @given.fetch(name, CHOICES.fetch(name).first)

      def wanted_instead(name, value)
        if (range = NUMBERS.dig(name, 1))
          is_within = value.match?(/\A\d{1,10}\z/) && range.cover?(value.to_i)
          "a whole number from #{range.min} to #{range.max}" unless is_within
        elsif CHOICES.key?(name)
          "one of #{CHOICES[name].join(", ")}" unless CHOICES[name].include?(value)
        else
          "left out, or be one of #{[*NUMBERS.keys, *CHOICES.keys].join(", ")}"
        end
      end
    end
    private_constant :Parameters
  end
end
