# frozen_string_literal: true

require "optparse"
require_relative "../check"

module VernierRs
  module CLI
    # A subcommand. Each has a PURPOSE and a SYNOPSIS, defines its flags, and performs with the rest
    # of the arguments.
    class Command
      # The arguments make no sense together.
      Misuse = Class.new(StandardError)

      NUMBERS = {
        Integer => ["a whole number", -> { Integer(_1, 10, exception: false) }],
        Float => ["a number", -> { Float(_1.chomp("%"), exception: false) }],
        seconds: ["a number of seconds", -> { Units.seconds(_1) }],
        microseconds: ["a number of microseconds", -> { Units.microseconds(_1) }]
      }.freeze

      def initialize
        @settings = {}
      end

      # Returns the exit status.
      def call(arguments)
        # OptionParser can't match an argument that isn't valid text, as a file's name may not be.
        readable = arguments.map { |argument| argument.valid_encoding? ? argument : argument.b }
        perform(operands(readable))
      rescue Misuse => e
        CLI.complain(e.message, usage)
      rescue OptionError => e
        CLI.complain(e.message_for(name_of(e.option)))
      rescue OptionParser::ParseError, ArgumentError, Error => e
        CLI.complain(e.message.lines.first.chomp)
      rescue NoMemoryError
        CLI.complain("out of memory")
      end

      private

      attr_reader :settings

      def usage = "Usage: vernier-rs #{self.class::SYNOPSIS}"

      def operands(arguments) = parser.permute(arguments)

      def parser
        @parser = OptionParser.new("#{usage}\n\n#{self.class::PURPOSE}.\n\n", 30, "  ")
        @parser.version = VERSION
        define_flags
        @parser
      end

      # Keeps the flag's value under its long name. The block, if given, checks it or adds it to the
      # last.
      def flag(*details)
        name = details.grep(/\A--/).first[/\A--(?:\[no-\])?([\w-]+)/, 1].tr("-", "_")
        @parser.on(*details) do |value|
          settings[name.to_sym] = block_given? ? yield(value, settings[name.to_sym]) : value
        end
      end

      def repeatable(*details) = flag(*details) { |value, earlier| [*earlier, value] }

      def choice(spelling, choices, description)
        flag(spelling, description, choices.join(", ")) do |text|
          choices.find { _1 == Check.word(text) } ||
            Check.refuse(spelling.split.first, text, "one of #{choices.join(", ")}")
        end
      end

      # +kind+ is Integer, Float, or a unit of time that a bare number is in.
      def number(spelling, kind, range, description)
        noun, read = NUMBERS.fetch(kind)
        flag(spelling, description) do |text|
          value = read.call(text)
          wanted = "#{noun} from #{range.min} to #{range.max}"
          value && range.cover?(value) ? value : Check.refuse(spelling.split.first, text, wanted)
        end
      end

      def show(text)
        $stdout.binmode.write(text)
        $stdout.flush
      rescue Errno::EPIPE
        nil
      rescue SystemCallError => e
        raise Error, "can't write to standard output: #{e.class.new.message}"
      end

      # The library names an option as Ruby code would. A String is a name that is ready.
      def name_of(option)
        return option if option.is_a?(String)

        option == :out ? "the output" : "--#{option.name.tr("_", "-")}"
      end
    end
  end
end
