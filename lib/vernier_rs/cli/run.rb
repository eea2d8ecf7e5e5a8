# frozen_string_literal: true

require "optparse"
require_relative "../../vernier_rs"

module VernierRs
  module CLI
    # <tt>vernier-rs run</tt>: becomes the command, with autorun loaded into every Ruby that it starts.
    class Run
      def initialize
        @settings = {}
      end

      def call(arguments)
        command = parser.order(arguments)
        return CLI.complain("run needs a command", parser.help) if command.empty?

        check
        exec(environment, [command.first, command.first], *command.drop(1))
      rescue OptionParser::ParseError, ArgumentError => e
        CLI.complain(e.message)
      rescue SystemCallError => e
        CLI.complain("can't run #{command.first.inspect}: #{e.class.new.message}",
                     status: e.is_a?(Errno::ENOENT) ? 127 : 126)
      end

      private

      def parser
        OptionParser.new("Usage: vernier-rs run [flags] -- COMMAND [ARGUMENTS]\n\n") do |flags|
          flags.version = VERSION
          flag(flags, "--output FILE", "Where to write the profile; gzipped if it ends in .gz")
          flag(flags, "--output-dir FOLDER", "The folder for it (default: this one)")
          flag(flags, "--interval MICROSECONDS", Integer, "Time between samples (default: 500)")
          flag(flags, "--allocation-interval N", Integer, "Also record one allocation in N")
          flag(flags, "--sampling KIND", "signal (the default), or safepoint to send no signals")
          flag(flags, "--quiet", "Print no summary")
        end
      end

      def flag(flags, spelling, *details)
        name = spelling[/\A--([\w-]+)/, 1].tr("-", "_").to_sym
        flags.on(spelling, *details) { |value| @settings[name] = value }
      end

      # The paths are made absolute, since the command may change directory before Ruby starts.
      def check
        @settings[:output_dir] = File.absolute_path(@settings[:output_dir] || ENV.fetch("VERNIER_OUTPUT_DIR", "."))
        out = File.absolute_path(@settings.fetch(:output, "profile.json.gz"), @settings[:output_dir])
        Options.new(:wall, out:, **@settings.slice(:interval, :allocation_interval, :sampling))
      rescue ArgumentError => e
        raise ArgumentError, e.message.sub(/\Aout /, "the output ").sub(/\A\w+(?= must)/) { "--#{_1.tr("_", "-")}" }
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
