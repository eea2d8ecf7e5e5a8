# frozen_string_literal: true

require_relative "../flusher"
require_relative "../middleware"
require_relative "queries_and_views"

module VernierRs
  # Turns <tt>config.vernier_rs</tt> into a flusher and a middleware. A bad setting is an error at
  # boot, but nothing runs until the process proves to be a server or a job worker.
  class Setup
    DUTY_CYCLE = 0.05
    # The heap changes slowly, so it is flushed this many times less often.
    PERIODS_A_HEAP = 10

    # A misspelt setting is a NoMethodError.
    Settings = Struct.new(:enabled, :output_dir, :keep, :flush_interval, :interval, :hooks,
                          :pyroscope, :slower_than, :permit, :allocation_interval, :sample_rate,
                          :duty_cycle, :listen)

    # The first middleware of the stack.
    class Outermost
      def initialize(app, setup)
        @setup = setup
        @plain = Middleware.new(app, permit: setup.permit)
        @recording = Middleware.new(app, permit: setup.permit, **setup.slow_requests)
      end

      def call(env) = (@setup.start ? @recording : @plain).call(env)
    end

    def initialize(settings, root:, logger:)
      @settings = settings
      @logger = logger
      @folder = settings.output_dir && File.expand_path(settings.output_dir, root)
      @flushers = @folder || settings.pyroscope ? [time_flusher, heap_flusher].compact : []
      @is_wanted = settings.enabled
      require_relative "../listen" if settings.listen && settings.enabled != false
    end

    def permit = @settings.permit

    # The middleware's options.
    def slow_requests
      return {} unless @settings.slower_than

      { slower_than: @settings.slower_than, hooks:,
        output_dir: @folder && File.join(@folder, "slow"), logger: @logger }
    end

    # For a console or a script.
    def decline
      @is_wanted = false if @is_wanted.nil?
    end

    # Returns whether this process is to be recorded.
    def start
      @is_wanted = !in_rake_task? if @is_wanted.nil?
      while @is_wanted && (flusher = @flushers.pop)
        Log.new(@logger).attempt("the profiler didn't start") { flusher.start }
      end
      @is_wanted
    end

    private

    def in_rake_task? = defined?(::Rake.application) && ::Rake.application.top_level_tasks.any?

    def hooks = Array(@settings.hooks).map { _1.to_s == "rails" ? QueriesAndViews : _1 }

    def time_flusher
      options = { interval: @settings.interval || 10_000, hooks: }
      if (interval = @settings.allocation_interval)
        Check.count(:allocation_interval, interval, 1..1_000_000_000, "allocations")
        options.update(allocation_interval: interval, duty_cycle: duty_cycle(1.0 / interval))
      end
      flusher(Collector.new(:wall, options), @folder, 1)
    end

    def heap_flusher
      return unless (sample_rate = @settings.sample_rate)

      options = { sample_rate:, max_objects: 100_000, gc: false }
      Options.new(:retained, options)
      collector = Collector.new(:retained, **options, duty_cycle: duty_cycle(sample_rate))
      flusher(collector, @folder && File.join(@folder, "heap"), PERIODS_A_HEAP)
    end

    def duty_cycle(rate) = @settings.duty_cycle || [DUTY_CYCLE, rate].max

    def flusher(collector, folder, periods)
      interval = Check.seconds(:flush_interval, @settings.flush_interval || 30) * periods
      files = folder && { pattern: File.join(folder, "%{pid}-%{isotime}.json.gz"),
                          keep: @settings.keep || 120 }
      Flusher.new(collector, interval:, logger: @logger, **files.to_h,
                             on_flush: @settings.pyroscope&.then { Pyroscope.new(**_1) })
    end
  end
  private_constant :Setup
end
