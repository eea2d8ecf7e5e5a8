# frozen_string_literal: true

require_relative "collector"
require_relative "rails/helpers"

module VernierRs
  # The queries and the objects of one block, on its own thread, each with its line.
  class Measurement
    # Every object is recorded, and no time is sampled.
    OPTIONS = { allocation_interval: 1, sampling: :safepoint, interval: 3_600_000_000 }.freeze
    QUERY_MARKERS = ["sql.active_record", SequelHook::MARKER].freeze
    # The VM makes these for its caches, as often as a collection has cleared them.
    INTERNAL = "(internal)"

    # Subscribing to more would have Rails build payloads that it otherwise doesn't.
    class Queries < Hooks::ActiveSupport
      private

      def pattern = "sql.active_record"
    end

    def initialize(&)
      @thread = Threads.current_id
      @result = VernierRs.profile(**OPTIONS, hooks:) { time(&) }
      @app = "#{Roots.working_directory}/"
      @libraries = Roots.describe(nil).values_at(:gems, :stdlib).flatten << __dir__
      @lines = Hash.new { |all, stack| all[stack] = line_of(frames_of(stack)) }
    end

    def to_h
      { seconds: (@during.end - @during.begin) / 1e9, cpu_seconds: @cpu_seconds,
        allocations: allocations.values.sum, queries: queries.values.sum }
    end

    # How many objects each line allocated.
    def allocations
      counts = stacks_of_objects.tally.reject { |stack, _| own?(frames_of(stack)) }
      counts.each_with_object(Hash.new(0)) { |(stack, count), all| all[@lines[stack]] += count }
    end

    # How many times each statement was sent from each line. A statement has no values.
    def queries
      all = thread[:markers].filter_map { |_, name, *, data| data if QUERY_MARKERS.include?(name) }
      sent = all.reject { _1[:cached] || Helpers::UNCOUNTED.include?(_1[:name]) }
      sent.map { "#{_1[:sql]}  #{@lines[_1.dig(:cause, :stack)]}" }.tally
    end

    private

    def hooks
      [(Queries if defined?(::ActiveSupport::Notifications)),
       (:sequel if defined?(::Sequel))].compact
    end

    def time
      cpu = -> { Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) }
      cpu_before = cpu.call
      start = Clock.nanoseconds
      yield
      @during = start..Clock.nanoseconds
      @cpu_seconds = cpu.call - cpu_before
    end

    def thread = @result.threads.fetch(@thread)

    def stacks_of_objects
      stacks, classes, times = thread[:allocations].values_at(:samples, :classes, :timestamps)
      stacks.select.with_index { |_, at| classes[at] != INTERNAL && @during.cover?(times[at]) }
    end

    # Those of Ruby code, innermost first.
    def frames_of(stack)
      stack ? @result.stack(stack).frames.reject { _1.filename.start_with?("<") } : []
    end

    def own?(frames) = frames.first&.filename&.start_with?("#{__dir__}/", "#{__dir__}.rb")

    # The application's innermost line, or else a library's.
    def line_of(frames)
      frame = frames.find { !_1.filename.start_with?(*@libraries) } || frames.first
      return "(unknown)" unless frame

      "#{frame.filename.delete_prefix(@app)}:#{frame.line}"
    end
  end
end
