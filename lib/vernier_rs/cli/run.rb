# frozen_string_literal: true

require_relative "command"

module VernierRs
  module CLI
    # <tt>vernier-rs run</tt>: becomes the command, with autorun loaded into every Ruby that it starts.
    class Run < Command
      PURPOSE = "Profile a Ruby program, write the profile, and print its hottest methods"
      SYNOPSIS = "run [flags] -- COMMAND [ARGUMENTS]"

      private

      def operands(arguments) = parser.order(arguments)

      def define_flags
        flag("--output FILE", "Where to write the profile; gzipped if it ends in .gz")
        flag("--output-dir FOLDER", "The folder for it (default: this one)")
        flag("--interval MICROSECONDS", Integer, "Time between samples (default: 500)")
        flag("--allocation-interval N", Integer, "Also record one allocation in N")
        flag("--sampling KIND", "signal (the default), or safepoint to send no signals")
        flag("--quiet", "Print no summary")
      end

      def perform(command)
        raise Misuse, "run needs a command" if command.empty?

        require_relative "../../vernier_rs"
        check
        exec(environment, [command.first, command.first], *command.drop(1))
      rescue SystemCallError => e
        CLI.complain("can't run #{command.first.inspect}: #{e.class.new.message}",
                     status: e.is_a?(Errno::ENOENT) ? 127 : 126)
      end

      # The paths are made absolute, since the command may change directory before Ruby starts.
      def check
        @settings[:output_dir] = File.absolute_path(@settings[:output_dir] || ENV.fetch("VERNIER_OUTPUT_DIR", "."))
        out = File.absolute_path(@settings.fetch(:output, "profile.json.gz"), @settings[:output_dir])
        Options.new(:wall, out:, **@settings.slice(:interval, :allocation_interval, :sampling))
      end

      # RUBYLIB, unlike -I in RUBYOPT, can hold a path with spaces.
      def environment
        folders = [File.expand_path("../..", __dir__), File.dirname(Native::PATH, 3), ENV.fetch("RUBYLIB", nil)]
        @settings.to_h { |name, value| ["VERNIER_#{name.upcase}", value.to_s] }.merge(
          "RUBYLIB" => folders.compact.uniq.join(File::PATH_SEPARATOR),
          "RUBYOPT" => "#{ENV.fetch("RUBYOPT", nil)} -rvernier_rs/autorun".lstrip
        )
      end
    end
  end
end
