# frozen_string_literal: true

require_relative "../check"
require_relative "../units"

module VernierRs
  module CLI
    # Reads the text of --from or --to, as the Moment of the extension's Query.
    module Moment
      ZONE = /\s*(?<zone>[a-z]+|[+-]\d\d(?::?\d\d)?)?/i
      FRACTION = /(?:[.,]\d+)?/
      TIME_OF_DAY = /\A(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d#{FRACTION}))?#{ZONE}\z/
      # ISO 8601, long or short, and the forms in reports and in the names of our files.
      DATED = /\A(?<year>\d{4})-?(?<month>\d\d)-?(?<day>\d\d)
               (?:(?:[T_-]|\s+)(?<hour>\d\d?)[:-]?(?<minute>\d\d)
                  (?:[:-]?(?<second>\d\d#{FRACTION}))?)?#{ZONE}\z/xi
      # Seconds or nanoseconds, as other names of our files have them.
      UNIX = /\A(?<seconds>\d{10})\.?(?<fraction>\d{0,9})\z/
      WANTED = "a time such as 10:42:10, 2026-12-25T10:42:10Z, +5s or -5m"
      BILLION = 1_000_000_000
      LATEST = 2**62

      class << self
        def parse(name, text)
          read(text.scrub.strip) || Check.refuse(name, text, WANTED)
        rescue KeyError => e
          Check.refuse(name, text, "in this machine's zone, in UTC, or with an offset such as " \
                                   "+01:00 in place of #{e.key}")
        rescue ArgumentError
          Check.refuse(name, text, WANTED)
        end

        private

        def read(text)
          case text
          when /\A[+-]/ then relative(text[0] == "+" ? :after_start : :before_end, text[1..])
          when TIME_OF_DAY then time_of_day(Regexp.last_match)
          when UNIX then unix(Regexp.last_match.captures.join(".").to_r)
          when DATED then unix(dated(Regexp.last_match).to_r)
          end
        end

        def relative(kind, text) = Units.nanoseconds(text)&.then { { kind => _1.clamp(..LATEST) } }

        def unix(seconds) = { unix: (seconds * BILLION).round.clamp(0, LATEST) }

        def time_of_day(parts)
          since_midnight = (Time.utc(1970, 1, 1, *clock(parts)).to_r * BILLION).round
          { time_of_day: [since_midnight, offset(parts[:zone], Time.now)] }
        end

        def dated(parts)
          date = parts.values_at(:year, :month, :day).map(&:to_i)
          # Time would make 30 February a day in March.
          raise ArgumentError unless Time.utc(*date).day == date.last

          Time.new(*date, *clock(parts), offset(parts[:zone], Time.utc(*date)))
        end

        def clock(parts)
          [parts[:hour].to_i, parts[:minute].to_i, parts[:second]&.tr(",", ".").to_r]
        end

        # Seconds ahead of UTC. A name such as CST stands for several zones, so a name is known
        # only if this machine's zone has it in some season of the year before +near+.
        def offset(zone, near)
          case zone
          when nil then nil
          when /\A(Z|UTC|GMT)\z/i then 0
          when /\d/ then Time.now(in: zone).utc_offset
          else
            seasons = 4.downto(0).map { (near - (_1 * 91 * 86_400)).getlocal }
            [near.getlocal + 86_400, *seasons].to_h { [_1.zone, _1.utc_offset] }.fetch(zone.upcase)
          end
        end
      end
    end
  end
end
