# frozen_string_literal: true

require_relative "../runtime/log"
require_relative "../storage/series"

module VernierRs
  class Middleware
    # Keeps a window of the whole process's profile, and saves the part in which a slow request ran.
    #
    # Each process starts its own at its first request, so a server may fork before that.
    class FlightRecorder
      # The least time between two files, in nanoseconds.
      GAP = 10_000_000_000
      # How long an exit waits for a file that is being written, in seconds.
      EXIT_TIMEOUT = 5
      FILE_NAME = "slow-%{isotime}-%{pid}.vernier.json.gz"
      MESSAGE = "%{request} took %{seconds} s: vernier-rs view --thread %{thread} %{path}"

      def initialize(slower_than: nil, output_dir: nil, keep: 100, logger: nil, mode: nil,
                     **options)
        seconds = Check.seconds(:slower_than, slower_than, least: 0)
        @threshold = (seconds * 1e9).round
        Check.refuse(:output_dir, output_dir, "a folder") unless Check.path?(output_dir)
        @series = Series.new(File.join(output_dir, FILE_NAME), keep:, option: :output_dir)
        @log = Log.new(logger)
        # A request at the threshold gets a hundred samples.
        @options = { window: 30, interval: (seconds * 1e4).clamp(1000, 10_000), **options.compact }
        @mode = Options.new(Check.one_of(:mode, mode || :wall, %i[wall cpu]), @options).mode
        @lock = Mutex.new
        @is_started = false
        @collector = @saver = nil
      end

      def watch(route)
        @lock.synchronize { start } unless @is_started
        began = Clock.nanoseconds
        response = yield
      ensure
        ended = Clock.nanoseconds
        note(route, began..ended, response) if began && ended - began > @threshold
      end

      private

      def start
        return if @is_started

        @saver = nil
        @next_at = @skipped = 0
        Supervisor.register(self, policy)
        start_collector
        @is_started = true
      end

      def start_collector
        @collector ? @collector.restart : @collector = Collector.new(@mode, @options).tap(&:start)
      rescue StandardError => e
        @collector = nil
        @log.warn("slow requests aren't recorded: #{e.message}")
      end

      def policy
        start_again_if_inherited = ->(_ = nil) { @is_started &&= @collector&.state == :running }
        Supervisor::Policy.new(exit_stage: :at_exit, before_exit: -> { @saver&.join(EXIT_TIMEOUT) },
                               exit_cancelled: start_again_if_inherited,
                               after_fork: start_again_if_inherited)
      end

      # All that the slow request itself pays for.
      def note(route, span, response)
        return unless @collector
        return @skipped += 1 if span.end < @next_at || @saver&.alive?

        @next_at = span.end + GAP
        facts = { **describe(route, span, response), slow_requests_skipped: @skipped }
        @skipped = 0
        @saver = in_background { save(span, facts) }
      end

      def describe(route, span, response)
        { request: route.request_line.force_encoding("UTF-8"),
          status: (response.first if response.is_a?(Array)),
          seconds: ((span.end - span.begin) / 1e9).round(4),
          thread: Thread.current.native_thread_id || Threads.current_id }.compact
      end

      def in_background(&work)
        BackgroundThread.quiet("slow request") do
          @log.attempt("a slow request's profile wasn't saved", &work)
        end
      rescue ThreadError
        nil
      end

      def save(span, facts)
        window = snapshot
        result = Native.clip(window, span.begin, span.end)
        result.meta[:user_metadata].merge!(facts)
        path = @series.call(result).force_encoding("UTF-8")
        @log.warn(format(MESSAGE, **facts, path:))
      ensure
        [window, result].compact.each { |done| Native.release(done) }
      end

      def snapshot
        @collector.snapshot
      rescue Error => e
        e.result || raise
      end
    end
    private_constant :FlightRecorder
  end
end
