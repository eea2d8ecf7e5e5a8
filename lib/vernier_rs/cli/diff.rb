# frozen_string_literal: true

require_relative "reading"

module VernierRs
  module CLI
    # <tt>vernier-rs diff</tt>. It exits with 1 if the comparison fails, and 2 if it couldn't be
    # made.
    class Diff < Reading
      PURPOSE = "Rank what got slower or faster, or what grew on the heap"
      SYNOPSIS = "diff [flags] BEFORE AFTER"

      private

      def define_flags
        flag("-o", "--output FILE.html", "Also write a differential flame graph")
        number("--fail-above PERCENT", Float, 0..1_000_000,
               "Exit with 1 if the total, or any row, grew by more than this much of the total")
        flag("--normalize", "Scale AFTER to BEFORE's length, for profiles of unequal work")
        define_table_flags
        define_filter_flags
      end

      def perform(files)
        raise Misuse, "diff needs two files (got #{files.size})" unless files.size == 2

        check_output(settings[:output]) if settings[:output]
        text, failure, page = Progress.show { |progress| compare(files, progress) }
        write_page(page) if settings[:output]
        show(text)
        failure ? CLI.complain(failure, status: 1) : 0
      end

      def check_output(path)
        Destination.for(path)
        return if path.b.downcase.end_with?(".html", ".htm")

        Check.refuse("--output", path, "a file that ends in .html")
      end

      def compare(files, progress)
        before, after = files.map { |file| load_all([file], progress) }
        progress.step("Comparing")
        begin
          Native.diff(before, after, report_options, settings.key?(:output))
        rescue Error => e
          raise Error, "can't compare #{files.map(&:inspect).join(" with ")}: #{e.message}"
        end
      end

      def write_page(page)
        Destination.for(settings[:output]).write_text(page)
      rescue SystemCallError => e
        raise Error, "can't write #{settings[:output].inspect}: #{e.class.new.message}"
      end
    end
  end
end
