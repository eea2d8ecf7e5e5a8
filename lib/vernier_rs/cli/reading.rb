# frozen_string_literal: true

require_relative "../terminal"
require_relative "command"
require_relative "moment"
require_relative "progress"

module VernierRs
  module CLI
    # A subcommand that reads profiles.
    class Reading < Command
      STATES = %w[active cpu gc native gvl blocked idle all].freeze
      GROUPINGS = %w[method line app file gem class require label].freeze

      # Ruby can't interrupt the extension, so Ctrl-C is left to the system.
      def call(arguments)
        trap("INT", "SYSTEM_DEFAULT")
        super
      end

      private

      def define_filter_flags
        repeatable("--thread TEXT",
                   "Only threads with this in their name, or with this id, or `main`")
        repeatable("--focus TEXT", "Only stacks with this in a method's or a file's name")
        repeatable("--ignore TEXT", "No such stacks. These three may be repeated")
        flag("--label NAME=VALUE",
             "Only samples with this label; may be repeated") do |text, earlier|
          [*earlier, text.split("=", 2).values_at(0, 1)]
        end
        choice("--state STATE", STATES, "Only time in this state; `active` is all but idle waits:")
        define_reading_flags
      end

      def define_reading_flags
        flag("--release NAME", "Only the files of this release; the start of its name will do")
        flag("--request ID", "Only the request, job, trace or span with this id")
        flag("--from TIME", "Only from 10:42, 2026-12-25T10:42:10Z, +5s after the start",
             "or -5m before the end") { Moment.parse(:from, _1) }
        flag("--to TIME", "Only until such a time") { Moment.parse(:to, _1) }
        flag("--sample-type NAME", "Of a pprof file, this one, such as alloc_space")
        flag("--max-bytes SIZE", "The most that a file may unpack to (default: 1GiB)") do |text|
          Check.size(:max_bytes, text)
        end
      end

      def define_table_flags
        number("--top N", Integer, 1..1_000_000_000, "How many rows (default: 20)")
        choice("--by WHAT", GROUPINGS, "What a row is:")
        flag("--allocations", "A time profile's sampled allocations, and not its time")
        flag("--json", "Print JSON, in seconds and bytes")
      end

      def write_page(path, page)
        Destination.for(path).write_text(page)
      rescue SystemCallError => e
        raise Error, "can't write #{path.inspect}: #{e.class.new.message}"
      end

      # Yields the extension's Query, whose steps and notes the user sees.
      def with_query(progress)
        query = Native::Query.new(settings.merge(Terminal.describe($stdout)))
        progress.follow(query)
        yield query
      ensure
        query&.notes&.each { progress.say(_1) }
      end
    end
  end
end
