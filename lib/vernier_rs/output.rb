# frozen_string_literal: true

require_relative "../vernier_rs"

module VernierRs
  # Vernier's classes for output. Each takes a Result or a ParsedProfile.
  module Output
    # What they share.
    class Front
      def initialize(profile)
        @profile = profile
      end

      private

      def result = @profile.is_a?(Result) ? @profile : @profile.__send__(:result)

      # The main thread's methods or frames, in every state.
      def ranked(grouping) = result.__send__(:profile).rank_main_thread(grouping)

      def printable(text) = Native::Profile.printable(text)
    end
    private_constant :Front

    # Result#to_firefox.
    class Firefox < Front
      def output(gzip: false) = result.to_firefox(gzip:)

      private

      # Other gems change this and write it themselves.
      def data
        require "json"
        JSON.parse(output, symbolize_names: true, max_nesting: false)
      end
    end

    # Result#to_cpuprofile.
    class Cpuprofile < Front
      def output = result.to_cpuprofile
    end

    # Result#to_markdown.
    class Markdown < Front
      def initialize(profile, **limits)
        super(profile)
        @limits = limits
      end

      def output = result.to_markdown(**@limits)
    end

    # Shortens a path as a profile's files do, against the working directory of its making.
    class FilenameFilter
      def initialize
        @roots = Roots.describe(Roots.working_directory)
      end

      def call(filename) = Native::Profile.short_name(@roots, filename)
    end
  end
end

require_relative "output/file_listing"
require_relative "output/top"
