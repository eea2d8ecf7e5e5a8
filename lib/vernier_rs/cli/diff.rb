# frozen_string_literal: true

require_relative "reading"

module VernierRs
  module CLI
    # <tt>vernier-rs diff</tt>. It exits with 1 if the comparison fails, and 2 if it couldn't be
    # made.
    class Diff < Reading
      PURPOSE = "Rank what got slower or faster, or what grew on the heap"
      SYNOPSIS = "diff [flags] BEFORE AFTER, or BEFORE... --vs AFTER..., or FOLDER for a deploy"
      FORMATS = { ".html" => "html", ".htm" => "html", ".md" => "markdown" }.freeze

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
        flag("--at TIME", "Divide a folder here, not by release") { Moment.parse(:at, _1) }
        flag("-o", "--output FILE", "Also write a flame graph (.html), or a summary (.md)")
        number("--fail-above PERCENT", Float, 0..1_000_000,
               "Exit with 1 if a row grew by this much of the total, or a request's counts did")
        flag("--normalize", "Scale AFTER to BEFORE's length, for profiles of unequal work")
        define_table_flags
        define_filter_flags
      end

      def perform(files)
        sides = sides_of(*files)
        format = settings[:output]&.then { format_of(_1) }
        text, failure, page = Progress.show { |progress| compare(sides, format, progress) }
        write_page(settings[:output], page) if format
        show(text)
        failure ? CLI.complain(failure, status: 1) : 0
      end

      # With no file before, the extension divides the folder.
      def sides_of(before, after)
        return [[], before] if !after && before.one? && File.directory?(before.first)
        raise Misuse, "--at needs one folder" if settings[:at]

        sides_of_files(before, after)
      end

      def sides_of_files(before, after)
        return [before, after] if after&.any? && before.any?
        raise Misuse, "--vs needs a file on each side" if after
        return before.map { [_1] } if before.size == 2

        raise Misuse, "diff needs two files, or several with --vs (got #{before.size})"
      end

      def format_of(path)
        Destination.for(path)
        FORMATS[File.extname(path.b.downcase)] ||
          Check.refuse("--output", path, "a file that ends in .html or .md")
      end

      def compare((before, after), format, progress)
        with_query(progress) { _1.diff(before + after, before.size, format) }
      end
    end
  end
end
