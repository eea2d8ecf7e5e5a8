# frozen_string_literal: true

require_relative "error"
require_relative "units"

module VernierRs
  # Returns an argument in its proper form, or raises an OptionError that says what would be right.
  module Check
    class << self
      # A String may stand for a Symbol.
      def one_of(name, value, choices)
        index = choices.index do |choice|
          choice == value || (choice.is_a?(Symbol) && choice.name == value)
        end
        index ? choices[index] : refuse(name, value, "one of #{choices.map(&:inspect).join(", ")}")
      end

      # The block, if given, adjusts the number before it is held against the range.
      def number(name, value, range, wanted)
        if value.is_a?(Numeric) && value.real? && value.finite?
          number = block_given? ? yield(value) : value
          return number if range.cover?(number)
        end
        refuse(name, value, wanted)
      end

      def count(name, value, range, unit)
        wanted = "a whole number of #{unit} from #{range.min} to #{range.max}"
        value.is_a?(Integer) ? number(name, value, range, wanted) : refuse(name, value, wanted)
      end

      # A whole Float will do, as <tt>1.5.gigabytes</tt> is.
      def bytes(name, value)
        is_whole = value.is_a?(Float) && value.finite? && value == value.floor
        count(name, is_whole ? value.to_i : value, 1..(2**62), "bytes")
      end

      # The bytes in a flag's or a variable's text.
      def size(name, text)
        bytes = Units.bytes(text)
        return bytes if bytes&.between?(1, 2**62)

        refuse(name, text, "a size such as 500MB, 2GiB or 1000000")
      end

      # A choice as someone typed it. Messages list choices as Symbols, so it may have their colon.
      def word(text) = text.scrub.strip.delete_prefix(":").downcase

      def seconds(name, value, least: 0.01)
        number(name, value, least..1e7, "a number of seconds from #{least} to 10000000", &:to_f)
      end

      def callable(name, value, purpose)
        if value.nil? || value.respond_to?(:call)
          value
        else
          refuse(name, value, "something to call with #{purpose}")
        end
      end

      def table(name, value) = Hash.try_convert(value)&.dup || refuse(name, value, "a Hash")

      # It has +read+ and +write+, but is no IO.
      def pathname?(value) = defined?(::Pathname) && value.is_a?(::Pathname)

      def path?(value) = value.is_a?(String) || pathname?(value)

      # Whether files can be made in the folder, or the folder itself can be made.
      def writable_folder?(path)
        return File.directory?(path) && File.writable?(path) if File.exist?(path)

        !File.symlink?(path) && writable_folder?(File.dirname(path))
      end

      def refuse(name, value, wanted)
        raise OptionError.new(name, wanted, value.inspect)
      end
    end
  end
  private_constant :Check
end
