# frozen_string_literal: true

require "zlib"

module VernierRs
  module CLI
    # The stretch of time that --from and --to pick out of some profiles.
    class Stretch
      OFFSET = /\A\+(\d+(?:\.\d+)?)(ms|s|m|h)\z/
      UNITS = { "ms" => 0.001r, "s" => 1, "m" => 60, "h" => 3600 }.freeze
      TIME_OF_DAY = /\A(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?( ?(?:Z|UTC|[+-]\d\d:?\d\d))?\z/
      WANTED = "a time such as 10:42:10, 2026-12-25T10:42:10Z or +5s"

      # Our own files say near their start when they began, and how long they are.
      HEADER = /"vernierRs":\{.*?"duration":(\d+).*?"unixStartedAt":(\d+)/mn
      HEADER_BYTES = 1 << 16

      # The Times that a file covers, or nil if only loading it would tell.
      def self.peek(file)
        return unless File.file?(file)

        head = File.binread(file, HEADER_BYTES).to_s
        head = Zlib::GzipReader.open(file) { _1.read(HEADER_BYTES) }.to_s if head.match?(/\A\x1f/n)
        duration, start = HEADER.match(head)&.captures&.map(&:to_i)
        span(start, start + duration) if start
      rescue SystemCallError, Zlib::Error
        nil
      end

      def self.span(*ends) = Range.new(*ends.map { Time.at(0, _1, :nanosecond) })

      # +whole+ is the Times that the profiles cover.
      def initialize(from, to, whole)
        @whole = whole
        @times = { from: from && parse(:from, from), to: to && parse(:to, to) }
      end

      def to_h = @times

      def overlaps?(span)
        span.end >= (@times[:from] || span.end) && span.begin <= (@times[:to] || span.begin)
      end

      def to_s
        @times.compact.map { |name, time| "#{name} #{time.getlocal.strftime("%F %T.%L %Z")}" }
              .join(" ")
      end

      private

      def parse(name, text)
        case text
        when OFFSET then @whole.begin + (Regexp.last_match(1).to_r * UNITS[Regexp.last_match(2)])
        when TIME_OF_DAY then nearest(*Regexp.last_match.captures)
        else Time.new(text[/\A\d{4}-\d\d-\d\d[T ].*/] || raise(ArgumentError))
        end
      rescue ArgumentError
        Check.refuse(name, text, WANTED)
      end

      # On the last day that puts it within the profiles, or else the nearest to them.
      def nearest(hour, minute, seconds, zone)
        days = [1, 0, -1].map { (@whole.end + (_1 * 86_400)).strftime("%F") }
        clock = "#{hour.rjust(2, "0")}:#{minute}#{seconds || ":00"}#{zone}"
        times = days.map { |day| Time.new("#{day} #{clock}") }
        times.min_by { |time| (time - time.clamp(@whole)).abs }
      end
    end
  end
end
