# frozen_string_literal: true

require_relative "command"
require_relative "profile_flags"

module VernierRs
  module CLI
    # <tt>vernier-rs run</tt>. Each flag sets the variable of the same name, for autorun to read.
    class Run < Command
      include ProfileFlags

      PURPOSE = "Profile a command's Ruby processes, write one profile, and print a summary"
      SYNOPSIS = "run [flags] -- COMMAND [ARGUMENTS]"

      private

      def operands(arguments) = parser.order(arguments)

      def define_flags
        define_output_flags
        flag("--release NAME", "The name of the code that runs (default: what the deploy left)")
        define_recording_flags
        flag("--signal NAME", "A signal that stops and starts the profiler, such as USR1")
        flag("--start-paused", "Wait for that signal")
        define_mode_flags(window: "Keep only the last so many; the signal writes them and goes on")
      end

      def perform(command)
        raise Misuse, "run needs a command" if command.empty?

        require_relative "launch"
        Launch.new(variables).call(command)
      end

      # A variable is named as the flag that set it.
      def name_of(option)
        is_variable = option.is_a?(Symbol) && !settings.key?(option)
        is_variable ? Autorun::Settings.variable(option) : super
      end
    end
  end
end
