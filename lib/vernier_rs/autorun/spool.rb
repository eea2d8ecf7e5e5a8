# frozen_string_literal: true

module VernierRs
  module Autorun
    # The folder in which the processes of <tt>vernier-rs run</tt> leave their profiles for it to
    # merge.
    class Spool
      VARIABLE = "VERNIER_RS_SPOOL"
      RUBY_RAN = "ruby-ran"

      def self.from_environment = ENV.fetch(VARIABLE, nil)&.then { |folder| new(folder) }

      attr_reader :folder

      def initialize(folder)
        @folder = folder
      end

      def note_ruby_ran
        File.write(File.join(folder, RUBY_RAN), "")
      rescue SystemCallError
        nil
      end

      def ruby_ran? = File.exist?(File.join(folder, RUBY_RAN))

      # False if the command has ended, or this process may no longer write there.
      def add(result)
        result.write(out: File.join(folder, "#{Process.pid}-#{result.end_time}.json.gz"))
      rescue ArgumentError, Error
        false
      end

      def pattern = File.join(folder, "%{pid}-%{index}.json.gz")

      # The profiles' names within the folder, which #close doesn't change.
      def files = Dir.glob("*.json.gz", base: folder).sort

      # Groups the files: the first of each process, then the second of each, and so on.
      def rounds(files)
        queues = files.group_by(&:to_i).values.map do |own|
          own.sort_by { |file| file[/-(\d+)/, 1].to_i }
        end
        Array.new(queues.map(&:size).max || 0) do |round|
          queues.filter_map { |queue| queue[round] }
        end
      end

      # The profiles in those files, by file. Heaps and windows are +overlapping+, and would count
      # twice, so a profile that a later one of the same process overlaps is left out.
      def results(files, overlapping:)
        files.each_with_object({}) do |file, kept|
          result = Result.load(File.join(folder, file), max_bytes: 2**62)
          next if overlapping && kept.each_value.any? { |other| overlaps?(other, result) }

          kept.reject! { |_, other| overlaps?(result, other) } if overlapping
          kept[file] = result
        end
      end

      # From here on, a process that is still running writes a file of its own.
      def close
        File.rename(folder, "#{folder}.closed")
        @folder = "#{folder}.closed"
      rescue SystemCallError
        nil
      end

      private

      def overlaps?(later, earlier)
        Native.process_of(later) == Native.process_of(earlier) &&
          later.started_at < earlier.end_time && earlier.end_time < later.end_time
      end
    end
  end
end
