# frozen_string_literal: true

module VernierRs
  # Writes messages that may come as the process exits. A standard error that is full or closed
  # loses them: it never raises, kills the process or holds it up.
  module Stderr
    class << self
      def puts(text, stream = $stderr)
        line = text.end_with?("\n") ? text : "#{text}\n"
        plain?(stream) ? Native.write_unless_stalled(stream.fileno, line) : stream.write(line)
        nil
      rescue IOError, SystemCallError
        nil
      end

      # Like Kernel#warn, it is silent if warnings are off.
      def warn(message)
        puts("vernier_rs: #{Native.printable(message)}") unless $VERBOSE.nil?
      end

      private

      def plain?(stream) = stream.is_a?(IO) && stream.method(:write).owner == IO
    end
  end
  private_constant :Stderr
end
