# frozen_string_literal: true

require_relative "attaching"
require_relative "profile_flags"
require_relative "progress"

module VernierRs
  module CLI
    # A subcommand that gets profiles from running processes, writes them as one, and sums it up.
    class Collecting < Attaching
      include ProfileFlags

      private

      def define_flags
        super
        define_output_flags
      end

      def perform(operands)
        prepare
        collect(targets(operands))
        @announcer.summarize(*@saved, @files.format) if @saved
        status
      end

      # What would be refused afterwards is refused now.
      def prepare
        require_relative "../autorun/control"
        @checked = Autorun::Settings.new(variables)
        @files = Autorun::Files.new(@checked).tap(&:check)
        @announcer = Autorun::Announcer.new(quiet: @checked.quiet?)
        @saved = nil
      end

      # Yields each profile that comes.
      def each_profile(attachment)
        attachment.each_reply do |kind, bytes|
          case kind
          when "warning" then @announcer.complain("process #{attachment.pid}: #{bytes}")
          when "profile" then yield Native.parse(bytes, 2**62, nil)
          when "started" then started(attachment)
          end
        end
      end

      # For a command with one profile for a reply.
      def fetch(target, command)
        result = nil
        target.attach(command) { |attachment| each_profile(attachment) { result = _1 } }
        result
      end

      # One process at a time, since each needs memory of its own for it.
      def collect_heaps(targets)
        results = Progress.show do |progress|
          targets.filter_map do |target|
            progress.step("Reading the heap of process #{target.pid}")
            fetch(target, :heap)
          rescue Error => e
            targets.one? ? raise : note_failure(e)

            nil
          end
        end
        results.any? ? save(results) : raise(Error, "no process gave its heap")
      end

      # A later call replaces the file.
      def save(results)
        result = results.one? ? results.first : Result.merge(results)
        result.meta[:user_metadata].merge!(@checked.options.fetch(:metadata, {}))
        @saved = [result, @files.write(result, replacing: true)]
      rescue ArgumentError, Error => e
        raise unless result

        raise Error, "#{e.message}; the profile is in #{@files.write_elsewhere(result)}"
      end
    end

    # <tt>vernier-rs heap</tt>.
    class Heap < Collecting
      PURPOSE = "Find who holds the memory of a running process"
      SYNOPSIS = "heap [flags] PID"

      private

      def collect(targets) = collect_heaps(targets)
    end
  end
end
