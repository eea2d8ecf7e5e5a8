# frozen_string_literal: true

require_relative "../terminal"
require_relative "command"
require_relative "progress"
require_relative "stretch"

module VernierRs
  module CLI
    # A subcommand that reads profiles.
    class Reading < Command
      STATES = %w[active cpu gc native gvl blocked idle all].freeze
      GROUPINGS = %w[method line app file gem class require label].freeze

      # Ruby can't interrupt the extension, so Ctrl-C is left to the system.
      def call(arguments)
        trap("INT", "SYSTEM_DEFAULT")
        super
      end

      private

      def define_filter_flags
        repeatable("--thread TEXT",
                   "Only threads with this in their name, or with this id, or `main`")
        repeatable("--focus TEXT", "Only stacks with this in a method's or a file's name")
        repeatable("--ignore TEXT", "No such stacks. These three may be repeated")
        flag("--label NAME=VALUE",
             "Only samples with this label; may be repeated") do |text, earlier|
          [*earlier, text.split("=", 2).values_at(0, 1)]
        end
        choice("--state STATE", STATES, "Only time in this state; `active` is all but idle waits:")
        flag("--request ID", "Only the request or the job with this id")
        flag("--from TIME", "Only from 10:42:10, 2026-12-25T10:42:10Z, or +5s after the start")
        flag("--to TIME", "Only until such a time")
        flag("--sample-type NAME", "Of a pprof file, this one, such as alloc_space")
        number("--max-bytes N", Integer, 1..(2**62),
               "The most that a file may unpack to (default: 1 GiB)")
      end

      def define_table_flags
        number("--top N", Integer, 1..1_000_000_000, "How many rows (default: 20)")
        choice("--by WHAT", GROUPINGS, "What a row is:")
        flag("--allocations", "A time profile's sampled allocations, and not its time")
        flag("--json", "Print JSON, in seconds and bytes")
      end

      def filter = settings.slice(:thread, :focus, :ignore, :state, :label)

      def filtered(result) = filter.empty? ? result : Native.filter(result, filter)

      def report_options = settings.merge(Terminal.describe($stdout))

      def load(file, progress)
        progress.step("Reading #{file}")
        Result.load(file == "-" ? $stdin.binmode : file, **settings.slice(:max_bytes, :sample_type))
      end

      # One Result of these files and folders, as far as --request, --from and --to want it.
      def load_all(paths, progress)
        files = paths.flat_map { |path| File.directory?(path) ? files_in(path) : path }
        spans = files.to_h { [_1, Stretch.peek(_1)] } if settings[:from] || settings[:to]
        stretch = spans && stretch_of(spans.values)
        wanted = stretch ? files.select { stretch.overlaps?(spans[_1]) } : files
        narrow(load_and_merge(wanted.empty? ? files : wanted, progress, files - paths), stretch)
      end

      def files_in(folder)
        files = Dir.glob("*", base: folder).map { File.join(folder, _1) }
        files.select! { File.file?(_1) && Format.for_path(_1, default: nil) == Format::DEFAULT }
        files.empty? ? raise(Error, "#{folder.inspect} has no profile in it") : files
      end

      def stretch_of(spans)
        return unless spans.all?

        Stretch.new(settings[:from], settings[:to], spans.map(&:begin).min..spans.map(&:end).max)
      end

      def narrow(result, stretch)
        if settings[:from] || settings[:to]
          stretch ||= stretch_of([Stretch.span(result.started_at, result.end_time)])
          CLI.complain("reading #{stretch}")
        end
        wanted = { request: settings[:request], **stretch.to_h }.compact
        wanted.empty? ? result : result.select(**wanted)
      end

      def load_and_merge(files, progress, in_folders = [])
        loaded = files.each_with_index.map do |file, index|
          progress.count = "#{index + 1} of #{files.size}" if files.size > 1
          [file, load(file, progress)]
        end
        progress.count = nil
        files, results = without_earlier_heaps(loaded, in_folders).transpose
        results.one? ? results.first : merge(files, results, progress)
      end

      # Each flush of a heap has all of it, so a sum would count an object again and again.
      def without_earlier_heaps(loaded, in_folders)
        heaps = loaded.select do |file, result|
          in_folders.include?(file) && (result.meta[:mode] in :retained | :heap)
        end
        by_process = heaps.sort_by { _1.last.end_time }.group_by { Native.process_of(_1.last) }
        earlier = by_process.values.flat_map { _1[...-1] }
        CLI.complain("reading only each process's last heap, of #{heaps.size}") if earlier.any?
        loaded - earlier
      end

      def merge(files, results, progress)
        progress.step("Merging")
        Result.merge(results)
      rescue Error => e
        odd = results.index { |result| result.meta[:mode] != results.first.meta[:mode] } or raise
        raise Error, "can't merge #{files.first.inspect} and #{files[odd].inspect}: #{e.message}"
      end
    end
  end
end
