# frozen_string_literal: true

require_relative "../runtime/stderr"
require_relative "../terminal"

module VernierRs
  module Autorun
    # Talks to the user, on the real standard error: the program may have closed or replaced
    # $stderr.
    class Announcer
      def initialize(quiet:)
        @quiet = quiet
        @stream = STDERR # rubocop:disable Style/GlobalStdStream
      end

      def complain(message) = emit("vernier_rs: #{Native.printable(message)}")

      def say(message)
        complain(message) unless @quiet
      end

      def summarize(result, path, format)
        return if @quiet

        name = Native.printable(path)
        is_firefox = (format || Format.for_path(path)) == Format::DEFAULT
        advice =
          is_firefox ? "\nSee more with `vernier-rs view`, or at https://profiler.firefox.com" : ""
        report = Native.view(result, { top: 10, **Terminal.describe(@stream) })
        emit("\n#{report}\nWrote #{name}#{advice}")
      end

      private

      def emit(text) = Stderr.puts(text, @stream)
    end
  end
end
