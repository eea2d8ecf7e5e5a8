# frozen_string_literal: true

require_relative "reading"

module VernierRs
  module CLI
    # <tt>vernier-rs view</tt>. Several files are merged first.
    class View < Reading
      PURPOSE = "Show where a profile's time or memory went"
      SYNOPSIS = "view [flags] FILE..."

      VIEWS = {
        requests: "Each route's percentiles, the slowest requests, and why",
        tests: "A suite's slowest files and tests, its phases and its factories",
        waits: "What each wait was for, and who was in the way",
        tree: "The call tree",
        inverted: "Each leaf, and what called it",
        source: "The hottest files' lines"
      }.freeze

      private

      def define_flags
        define_table_flags
        VIEWS.each { |name, description| flag("--#{name}", description) }
        number("--threshold PERCENT", Float, 0..100, "The least that those three show (default: 1)")
        define_filter_flags
      end

      def perform(files)
        raise Misuse, "view needs a file" if files.empty?

        choose_view
        show(Progress.show { |progress| with_query(progress) { _1.view(files) } })
        0
      end

      # The extension takes --by as it is, and any other view by its name.
      def choose_view
        settings.delete(:tree) if settings[:inverted] # An inverted tree is one view.
        view, other = settings.keys & [*VIEWS.keys, :by]
        other ||= :allocations if (view in :requests | :tests) && settings[:allocations]
        raise Misuse, "--#{view} and --#{other} can't be combined: choose one" if other

        check_threshold(view)
        settings[:view] = view.name if VIEWS.key?(view)
      end

      def check_threshold(view)
        return if !settings[:threshold] || (view in :tree | :inverted | :source)

        raise Misuse, "--threshold needs --tree, --inverted or --source"
      end
    end
  end
end
