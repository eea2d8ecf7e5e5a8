# frozen_string_literal: true

require_relative "reading"

module VernierRs
  module CLI
    # <tt>vernier-rs diff</tt>. It exits with 1 if the comparison fails, and 2 if it couldn't be
    # made.
    class Diff < Reading
      PURPOSE = "Rank what got slower or faster, or what grew on the heap"
      SYNOPSIS = "diff [flags] BEFORE AFTER, or with several runs a side, BEFORE... --vs AFTER..."

      private

      # Returns the files before --vs and those after it, or nil for those if it isn't there.
      def operands(arguments)
        @files = []
        rest = parser.order(arguments) { @files << _1 }
        files = @files + rest
        [files.take(settings[:vs] || files.size), settings[:vs] && files.drop(settings[:vs])]
      end

      def define_flags
        flag("--vs", "The files before it are runs of one side, and the rest of the other") do
          settings[:vs] ? raise(Misuse, "--vs comes only once") : @files.size
        end
        flag("-o", "--output FILE.html", "Also write a differential flame graph")
        number("--fail-above PERCENT", Float, 0..1_000_000,
               "Exit with 1 if the total, or any row, grew by more than this much of the total")
        flag("--normalize", "Scale AFTER to BEFORE's length, for profiles of unequal work")
        define_table_flags
        define_filter_flags
      end

      def perform(files)
        sides = sides_of(*files)
        check_output(settings[:output]) if settings[:output]
        text, failure, page = Progress.show { |progress| compare(sides, progress) }
        write_page(settings[:output], page) if settings[:output]
        show(text)
        failure ? CLI.complain(failure, status: 1) : 0
      end

      def sides_of(before, after)
        return [before, after] if after&.any? && before.any?
        raise Misuse, "--vs needs a file on each side" if after
        return before.map { [_1] } if before.size == 2

        raise Misuse, "diff needs two files, or several with --vs (got #{before.size})"
      end

      def check_output(path)
        Destination.for(path)
        return if path.b.downcase.end_with?(".html", ".htm")

        Check.refuse("--output", path, "a file that ends in .html")
      end

      def compare((before, after), progress)
        with_query(progress) { _1.diff(before + after, before.size, settings.key?(:output)) }
      end
    end
  end
end
