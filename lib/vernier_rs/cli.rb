# frozen_string_literal: true

require_relative "error"
require_relative "native"
require_relative "result"
require_relative "stack_table"
require_relative "version"
require_relative "cli/convert"
require_relative "cli/diff"
require_relative "cli/dump"
require_relative "cli/open"
require_relative "cli/ps"
require_relative "cli/record"
require_relative "cli/run"
require_relative "cli/top"
require_relative "cli/view"

module VernierRs
  # The +vernier-rs+ command.
  module CLI
    COMMANDS = {
      "run" => Run, "view" => View, "open" => Open, "diff" => Diff, "merge" => Merge,
      "convert" => Convert, "ps" => Ps, "dump" => Dump, "top" => Top, "record" => Record,
      "heap" => Heap
    }.freeze

    USAGE = <<~TEXT.freeze
      Usage: vernier-rs COMMAND [flags] ...

      Commands:
      #{COMMANDS.map { |name, command| "    #{name.ljust(9)}#{command::PURPOSE}" }.join("\n")}

      `vernier-rs COMMAND --help` lists a command's flags.
    TEXT

    class << self
      # Returns the exit status.
      def call(arguments)
        name, *rest = arguments
        return COMMANDS[name].new.call(rest) if COMMANDS.key?(name)
        return call([rest.first, "--help"]) if name == "help" && COMMANDS.key?(rest.first)

        case name
        when "-v", "--version" then puts VERSION
        when "-h", "--help", "help" then puts USAGE
        else return complain(name ? "unknown command #{name.inspect}" : "no command given", USAGE)
        end
        0
      end

      def complain(message, help = nil, status: 2)
        line = "vernier-rs: #{Native.printable(message)}"
        $stderr.puts line, *(["", help] if help) # rubocop:disable Style/StderrPuts
        status
      end
    end
  end
  private_constant :CLI
end
