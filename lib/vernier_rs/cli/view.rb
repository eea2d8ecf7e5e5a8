# frozen_string_literal: true

require_relative "reading"

module VernierRs
  module CLI
    # <tt>vernier-rs view</tt>. Several files are merged first.
    class View < Reading
      PURPOSE = "Show where a profile's time or memory went"
      SYNOPSIS = "view [flags] FILE..."

      private

      def define_flags
        define_table_flags
        flag("--requests", "Each route's percentiles, the slowest requests, and why")
        flag("--waits", "What each wait was for, and who was in the way")
        flag("--tree", "The call tree")
        flag("--inverted", "Each leaf, and what called it")
        flag("--source", "The hottest files' lines")
        number("--threshold PERCENT", Float, 0..100, "The least that those three show (default: 1)")
        define_filter_flags
      end

      def perform(files)
        raise Misuse, "view needs a file" if files.empty?

        drawing = settings.slice(:tree, :inverted, :source, :waits, :requests).keys.first
        if drawing && settings[:by]
          raise Misuse, "--by makes a table, and can't go with --#{drawing}"
        end

        # Together, the two mean one tree.
        settings.delete(:tree) if settings[:inverted]
        show(Progress.show { |progress| report(files, progress) })
        0
      end

      def report(files, progress)
        result = load_all(files, progress)
        progress.step("Adding up")
        Native.view(result, report_options)
      end
    end
  end
end
