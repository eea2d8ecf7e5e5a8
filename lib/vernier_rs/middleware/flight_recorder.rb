# frozen_string_literal: true

require_relative "../background"
require_relative "../log"
require_relative "../series"

module VernierRs
  class Middleware
    # Keeps a window of the whole process's profile, and saves the part in which a slow request ran.
    #
    # Each process starts its own at its first request, so a server may fork before that.
    class FlightRecorder
      # The least time between two files, in nanoseconds.
      GAP = 10_000_000_000
      NEWS = "%{request} took %{seconds} s: vernier-rs view --thread %{thread} %{path}"

      def initialize(slower_than: nil, output_dir: nil, keep: 100, logger: nil, mode: nil,
                     **options)
        seconds = Check.seconds(:slower_than, slower_than, least: 0)
        @threshold = (seconds * 1e9).round
        Check.refuse(:output_dir, output_dir, "a folder") unless Check.path?(output_dir)
        pattern = File.join(output_dir, "slow-%{isotime}-%{pid}.vernier.json.gz")
        @series = Series.new(pattern, keep:, name: :output_dir)
        @log = Log.new(logger)
        # A request at the threshold gets a hundred samples.
        @options = { window: 30, interval: (seconds * 1e4).clamp(1000, 10_000), **options.compact }
        @mode = Options.new(Check.one_of(:mode, mode || :wall, %i[wall cpu]), @options).mode
        @lock = Mutex.new
        @pid = @collector = nil
      end

      def watch(route)
        start unless @pid == Process.pid
        began = clock
        response = yield
      ensure
        ended = clock
        note(route, began..ended, response) if began && ended - began > @threshold
      end

      private

      def clock = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

      def start
        @lock.synchronize do
          next if @pid == Process.pid

          launch
          @pid = Process.pid
        end
      end

      def launch
        @collector&.__send__(:abandon)
        @collector = @saver = nil
        @next_at = @skipped = 0
        @collector = Collector.new(@mode, @options).tap(&:start)
        at_exit { @saver&.join(5) }
      rescue StandardError => e
        @log.warn("slow requests aren't recorded: #{e.message}")
      end

      # All that the slow request itself pays for.
      def note(route, span, response)
        return unless @collector
        return @skipped += 1 if span.end < @next_at || @saver&.alive?

        @next_at = span.end + GAP
        facts = { request: route.request_line.force_encoding("UTF-8"),
                  status: (response.first if response.is_a?(Array)),
                  seconds: ((span.end - span.begin) / 1e9).round(4),
                  thread: Thread.current.native_thread_id || Threads.current_id,
                  slow_requests_skipped: @skipped }
        @skipped = 0
        @saver = in_background { save(span, facts.compact) }
      end

      def in_background(&work)
        Background.thread("slow request") do
          @log.attempt("a slow request's profile wasn't saved", &work)
        end
      rescue ThreadError
        nil
      end

      def save(span, facts)
        result = recall(span)
        result.meta[:user_metadata].merge!(facts)
        path = @series.call(result).force_encoding("UTF-8")
        result.__send__(:release)
        @log.warn(format(NEWS, **facts, path:))
      end

      def recall(span)
        @collector.__send__(:recall, span)
      rescue Error => e
        e.result || raise
      end
    end
    private_constant :FlightRecorder
  end
end
