# frozen_string_literal: true

require "fileutils"
require "tmpdir"
require_relative "../autorun/control"
require_relative "progress"
require_relative "relay"

module VernierRs
  module CLI
    # Runs a command with autorun in each of its Rubies, and merges what they leave.
    class Launch
      POLL_INTERVAL = 0.2

      def initialize(variables)
        @settings = Autorun::Settings.new(ENV.to_h.merge(variables))
        if @settings.paused? && !@settings.signal
          raise Command::Misuse, "--start-paused needs a --signal to start with"
        end

        @files = Autorun::Files.new(@settings)
        merges? ? @files.check : Autorun::Periods.new(@settings, @files, nil)
        @announcer = Autorun::Announcer.new(quiet: @settings.quiet?)
        # The command may change directory before Ruby starts.
        @variables = variables.merge(writes? ? { "VERNIER_OUTPUT_DIR" => @files.folder } : {})
        @tried = 0
        @published = []
        @merged = []
      end

      # Returns the command's exit status, or dies of the signal that it did.
      def call(command)
        @spool = Autorun::Spool.new(spool_folder)
        status = supervise(command)
        return status if status.is_a?(Integer)

        is_saved = conclude
        return die_of(status.termsig) if status.signaled?

        status.exitstatus.nonzero? || (is_saved ? 0 : 2)
      end

      private

      def writes? = @settings.pyroscope.nil? || @settings.output?

      # Periods that are pushed, or that a pattern names, stay as they are.
      def merges? = writes? && !(@settings.flush_interval && @files.pattern?)

      # If this process is killed too, the periods must be where they will be found.
      def spool_folder
        unless @settings.flush_interval && merges?
          return File.absolute_path(Dir.mktmpdir("vernier_rs"))
        end

        @files.parts_folder.tap { |folder| Dir.mkdir(folder, 0o700) }
      end

      def supervise(command)
        arguments = [environment, [command.first, command.first], *command.drop(1)]
        wait_for(Relay.start { spawn(*arguments) })
      rescue SystemCallError => e
        FileUtils.rm_rf(@spool.folder)
        status = e.is_a?(Errno::ENOENT) ? 127 : 126
        CLI.complain("can't run #{command.first.inspect}: #{e.class.new.message}", status:)
      end

      def wait_for(waiter)
        # A profile that a signal ended is wanted now, and not when the command ends.
        pause = POLL_INTERVAL if @settings.signal && !@settings.flush_interval
        (publish if @spool.files.size > @tried) until waiter.join(pause)
        waiter.value
      end

      # RUBYLIB, unlike -I in RUBYOPT, can hold a path with spaces.
      def environment
        folders = [File.expand_path("../..", __dir__), File.dirname(Native::PATH, 3),
                   ENV.fetch("RUBYLIB", nil)]
        @variables.merge(Autorun::Spool::VARIABLE => @spool.folder,
                         "RUBYLIB" => folders.compact.uniq.join(File::PATH_SEPARATOR),
                         "RUBYOPT" => "#{ENV.fetch("RUBYOPT", nil)} -rvernier_rs/autorun".lstrip)
      end

      # False if there are profiles that couldn't be written. They are then left where they are.
      def conclude
        @spool.close
        @announcer.complain(why_nothing) if @spool.files.empty? && (merges? || !@spool.ruby_ran?)
        publish
        is_saved = (@spool.files - @published).empty?
        if is_saved
          FileUtils.rm_rf(@spool.folder)
        else
          @announcer.complain("the profiles are still in #{@spool.folder}")
        end
        is_saved
      end

      def why_nothing
        unless @spool.ruby_ran?
          return "no Ruby ran under that command, or none that kept RUBYOPT, so there is no profile"
        end

        "there is no profile: Ruby was killed, is still running, or was never told to start"
      end

      # Writes all that there is so far, if there is more than before. A window is written before
      # the next one of its process, which may take its place.
      def publish
        files = @spool.files
        @tried = files.size
        fresh = files - @published
        (@settings.snapshots? ? @spool.rounds(fresh) : [fresh]).reject(&:empty?).each do |round|
          result, path = Progress.show { |progress| merge((@published + round).sort, progress) }
          @published += round
          @announcer.summarize(result, path, @files.format)
        end
      rescue ArgumentError, Error => e
        @announcer.complain(e.message)
      end

      def merge(files, progress)
        progress.step("Merging the profiles")
        parts = @spool.results(files, overlapping: @settings.overlapping?)
        result = Result.merge(parts.values)
        path = @files.write(result, replacing: (@merged - parts.keys).empty?)
        @merged = parts.keys
        [result, path]
      end

      # So that a shell sees what it would have. Any core dump is the command's, and not ours.
      def die_of(signal)
        Process.setrlimit(:CORE, 0)
        Native.die_of(signal)
        128 + signal
      end
    end
  end
end
