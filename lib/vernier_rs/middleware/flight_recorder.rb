# frozen_string_literal: true

require_relative "../runtime/log"
require_relative "../runtime/recent_periods"
require_relative "../storage/series"

module VernierRs
  class Middleware
    # Keeps a window of the whole process's profile, and saves the part in which a slow request ran.
    #
    # Each process starts its own collector at its first request, so a server may fork before that.
    # The Railtie may have it use the flusher's collector instead, which it names as +beside+.
    class FlightRecorder
      # Only the slowest request in this many nanoseconds keeps its file.
      PERIOD = 10_000_000_000
      # The least time between two saves, in seconds.
      GAP = 1
      # How long an exit waits for a file that is being written, in seconds.
      EXIT_TIMEOUT = 5
      WINDOW = 30
      # Another collector must take this many samples of a request at the threshold.
      LEAST_SAMPLES = 50
      FILE_NAME = "slow-%{isotime}-%{name}-%{pid}.vernier.json.gz"

      # +last_number+ and +number+ count slow requests, up to the slowest of the last period and of
      # this one.
      Period = Struct.new(:ends_at, :longest, :last_number, :number, :path)

      def initialize(slower_than: nil, output_dir: nil, keep: 100, keep_bytes: nil, logger: nil,
                     mode: nil, beside: nil, **options)
        seconds = Check.seconds(:slower_than, slower_than, least: 0)
        @threshold = (seconds * 1e9).round
        Check.refuse(:output_dir, output_dir, "a folder") unless Check.path?(output_dir)
        @series = Series.new(File.join(output_dir, FILE_NAME), keep:, keep_bytes:,
                                                               option: :output_dir, is_named: true)
        @log = Log.new(logger)
        # A request at the threshold gets a hundred samples.
        interval = (seconds * 1e4).clamp(1000, 10_000)
        @options = { window: WINDOW, interval:, **options.compact }
        @mode = Options.new(Check.one_of(:mode, mode || :wall, %i[wall cpu]), @options).mode
        @periods = shared_periods(*beside, seconds) if beside&.first
        @lock = Mutex.new
        @is_started = false
        @collector = @saver = nil
      end

      def watch(exchange)
        @lock.synchronize { start } unless @is_started
        began = Clock.nanoseconds
        hold = @periods&.hold(began)
        exchange.on_finish = lambda do
          ended = Clock.nanoseconds
          note(exchange, began..ended) if (@periods || @collector) && ended - began > @threshold
          @periods&.let_go(hold)
        end
      end

      private

      def shared_periods(collector, interval, seconds)
        is_enough = interval <= [@options[:interval], seconds * 1e6 / LEAST_SAMPLES].max
        RecentPeriods.new(collector, WINDOW) if is_enough
      end

      def start
        return if @is_started

        @saver = nil
        @slow_count = 0
        @period = Period.new(0, 0, 0, 0)
        @unsaved = {}.compare_by_identity
        @exiting = Queue.new
        # An exit comes to the newest client first, and a shared collector must still run then.
        Supervisor.unregister(self)
        Supervisor.register(self, policy)
        @periods ? @periods.start : start_collector
        @is_started = true
      end

      def start_collector
        @collector ? @collector.restart : @collector = Collector.new(@mode, @options).tap(&:start)
      rescue StandardError => e
        @collector = nil
        @log.warn("slow requests aren't recorded: #{e.message}")
      end

      def policy
        start_again_if_inherited = lambda do |_ = nil|
          @periods&.forget
          @is_started &&= @collector&.state == :running
        end
        Supervisor::Policy.new(exit_stage: :last, before_exit: -> { await_saver },
                               exit_cancelled: start_again_if_inherited,
                               after_fork: start_again_if_inherited)
      end

      def await_saver
        @exiting.close
        @saver&.join(EXIT_TIMEOUT)
        @exiting = Queue.new
      end

      # The only work that is done on the slow request's own thread.
      def note(exchange, span)
        @lock.synchronize do
          @slow_count += 1
          begin_period(span.end) if span.end >= @period.ends_at
          next unless span.size > @period.longest

          @period.longest = span.size
          @period.number = @slow_count
          @periods&.let_go(@unsaved[@period]&.last)
          @unsaved[@period] = [span, describe(exchange, span), @periods&.hold(span.begin)]
          @saver ||= in_background
        end
      end

      def begin_period(time) = @period = Period.new(time + PERIOD, 0, @period.number)

      def describe(exchange, span)
        { request: exchange.name.force_encoding("UTF-8"), route: exchange.name,
          id: exchange.id, status: exchange.status, seconds: (span.size / 1e9).round(4),
          thread: Thread.current.native_thread_id || Threads.current_id,
          slow_requests_skipped: @slow_count - @period.last_number - 1 }.compact
      end

      def in_background
        BackgroundThread.quiet("slow request") do
          while (period, (span, facts, hold) = next_unsaved)
            @log.attempt("a slow request's profile wasn't saved") { save(period, span, facts) }
            @periods&.let_go(hold)
            @exiting.pop(timeout: GAP)
          end
        end
      rescue ThreadError
        nil
      end

      def next_unsaved = @lock.synchronize { @unsaved.shift || (@saver = nil) }

      def save(period, span, facts)
        result = @periods ? @periods.snapshot(span) : snapshot(span)
        result.meta[:user_metadata].merge!(facts)
        name = facts[:route].b.scan(/[A-Za-z0-9]+/).join("-")[0, 80]
        period.path = @series.call(result, name:, replacing: period.path)
        @log.warn(message(facts, period.path.dup.force_encoding("UTF-8")))
      ensure
        Native.release(result) if result
      end

      # An id is the client's text, and the command is for pasting into a shell.
      def message(facts, path)
        id = facts[:id].to_s.b[/\A\w[\w.-]{0,99}\z/]
        filter = id ? "--request #{id}" : "--thread #{facts[:thread]}"
        "#{facts[:request]} took #{facts[:seconds]} s: vernier-rs view #{filter} #{path}"
      end

      def snapshot(span)
        window = begin
          @collector.snapshot
        rescue Error => e
          e.result || raise
        end
        Native.clip(window, span.begin, span.end, true)
      ensure
        Native.release(window) if window
      end
    end
    private_constant :FlightRecorder
  end
end
