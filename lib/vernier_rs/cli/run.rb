# frozen_string_literal: true

require_relative "command"

module VernierRs
  module CLI
    # <tt>vernier-rs run</tt>. Each flag sets the variable of the same name, for autorun to read.
    class Run < Command
      PURPOSE = "Profile a command's Ruby processes, write one profile, and print a summary"
      SYNOPSIS = "run [flags] -- COMMAND [ARGUMENTS]"

      private

      def operands(arguments) = parser.order(arguments)

      def define_flags
        flag("-o", "--output FILE", "Where to write the profile; the extension picks the format")
        flag("--output-dir FOLDER", "The folder for it (default: this one)")
        flag("--format NAME", Format::ALL.map(&:name).join(", "))
        flag("--mode MODE", "wall (the default), cpu, or retained for the objects that survive")
        flag("--heap-snapshot", "In place of a profile, who holds the memory as each process ends")
        flag("--signal NAME", "A signal that stops and starts the profiler, such as USR1")
        flag("--start-paused", "Wait for that signal")
        repeatable("--hooks NAMES", "rails, memory_usage, or both with a comma between")
        repeatable("--metadata KEY=VALUE", "Kept in the profile; may be repeated")
        flag("--flush-interval SECONDS",
             "Save this often, so that a kill loses only the last period")
        flag("--quiet", "Print no summary")
        define_mode_flags
      end

      def define_mode_flags
        @parser.separator("\nIn wall and cpu mode:")
        flag("--interval MICROSECONDS", "Time between samples (default: 500)")
        flag("--allocation-interval N", "Also record one allocation in N")
        flag("--threads WHICH",
             "all (the default), or current: the main thread and those it starts")
        flag("--native", "C and Rust frames among the Ruby ones")
        flag("--sampling KIND", "signal (the default), or safepoint to send no signals")
        flag("--window SECONDS",
             "Keep only the last so many; the signal then writes them and goes on")
        @parser.separator("\nIn retained mode:")
        flag("--sample-rate FRACTION", "The share of objects to track (default: 1)")
        flag("--max-objects N", "The most to track at once")
        flag("--[no-]gc", "Collect garbage before the start (default: yes)")
        @parser.separator("\nWith --allocation-interval or --sample-rate:")
        flag("--duty-cycle FRACTION", "Watch only this share of the objects, in bursts: 0.05")
      end

      def perform(command)
        raise Misuse, "run needs a command" if command.empty?

        require_relative "launch"
        Launch.new(variables).call(command)
      end

      def variables
        values = settings.merge(hooks: settings[:hooks]&.join(","), metadata:).compact
        values.to_h { |name, value| ["VERNIER_#{name.upcase}", value.to_s] }
      end

      def metadata
        pairs = settings[:metadata]&.map do |pair|
          pair.include?("=") ? pair.split("=", 2) : Check.refuse("--metadata", pair, "KEY=VALUE")
        end
        Native.generate_json(pairs.to_h) if pairs
      end

      # A variable is named as the flag that set it.
      def name_of(option)
        is_variable = option.is_a?(Symbol) && !settings.key?(option)
        is_variable ? Autorun::Settings.variable(option) : super
      end
    end
  end
end
