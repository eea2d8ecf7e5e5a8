# frozen_string_literal: true

require_relative "../vernier_rs"

module VernierRs
  # Vernier's classes for output. Each takes a Result or a ParsedProfile.
  module Output
    # What they share.
    class Base
      def initialize(profile)
        @profile = profile
      end

      private

      def result = @result ||= @profile.is_a?(Result) ? @profile : parse(@profile.data)

      def parse(document)
        Native.parse(JSON.generate(document, max_nesting: false), Source::LIMIT, nil)
      rescue OutOfMemoryError
        raise
      rescue Error => e
        raise Error, "the profile #{e.message}", cause: nil
      end

      # The main thread's methods or frames, in every state.
      def ranked(grouping) = Native.rank_main_thread(result, grouping)

      def printable(text) = Native.printable(text)
    end
    private_constant :Base

    # Result#to_firefox.
    class Firefox < Base
      def output(gzip: false) = result.to_firefox(gzip:)

      private

      # Other gems change this and write it themselves.
      def data
        require "json"
        JSON.parse(output, symbolize_names: true, max_nesting: false)
      end
    end

    # Result#to_cpuprofile.
    class Cpuprofile < Base
      def output = result.to_cpuprofile
    end

    # Result#to_markdown.
    class Markdown < Base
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

      def call(filename) = Native.short_name(@roots, filename)
    end
  end
end

require_relative "output/file_listing"
require_relative "output/top"
