# frozen_string_literal: true

require_relative "../flusher"
require_relative "../middleware"
require_relative "forked_jobs"
require_relative "object_sampling"
require_relative "output_dir"
require_relative "queries_and_views"
require_relative "terse_logger"

module VernierRs
  # Turns <tt>config.vernier_rs</tt> into a flusher and a middleware. Nothing runs until the process
  # proves to be a server or a job worker.
  #
  # A bad setting is an error at boot. A folder or a URL may be missing on one machine only, so
  # that is logged, and the rest works without it.
  class Setup
    INTERVAL = 10_000
    # The heap changes slowly, so it is flushed this many times less often.
    PERIODS_A_HEAP = 10

    # A job that runs under one of these was enqueued by its own process, which is no worker.
    OWN_JOB = %r{/active_job/(?:enqueuing|queue_adapters/async_adapter)\.rb\z}

    # A misspelt setting is a NoMethodError.
    Settings = Struct.new(:enabled, :output_dir, :keep, :keep_bytes, :flush_interval, :interval,
                          :hooks, :pyroscope, :slower_than, :permit, :memory, :allocation_interval,
                          :sample_rate, :duty_cycle, :malloc, :listen, :release)

    # The first middleware of the stack.
    class Outermost
      def initialize(app, setup)
        @setup = setup
        @plain, @recording = setup.middlewares(app)
      end

      def call(env) = (@setup.start ? @recording : @plain).call(env)
    end

    def initialize(settings, root:, logger:)
      @settings = settings
      @logger = TerseLogger.new(logger)
      @log = Log.new(@logger)
      Release.current = Release.clean(settings.release) || Release.current(root)
      naming_settings do
        @output = output_dir(root)
        @pyroscope = pyroscope
        @flushers = flushers
        @slow_requests = slow_requests
      end
      @is_wanted = settings.enabled
      @forked_jobs = (ForkedJobs.new { start_worker } if @flushers.any?)
      require_relative "../listen" if settings.listen
    end

    # The middleware for a process that isn't recorded, and for one that is.
    def middlewares(app)
      naming_settings do
        [{}, @slow_requests].map { Middleware.new(app, permit: @settings.permit, **_1) }
      end
    end

    # For a console or a script.
    def decline
      @is_wanted = false if @is_wanted.nil?
    end

    # Returns whether this process is to be recorded. A Rake task isn't, unless it is a worker.
    def start
      @is_wanted = true if @is_wanted.nil? && !in_rake_task?
      start_flushers if @is_wanted
      @is_wanted
    end

    # For a process that has taken a job from a queue.
    def start_worker
      @is_wanted = true if @is_wanted.nil?
      @forked_jobs.tell_parent if @is_wanted && @flushers.any?
      start
    end

    # For a process that is about to run an Active Job.
    def start_for_job
      is_own = @is_wanted.nil? && caller_locations.any? { OWN_JOB.match?(_1.path&.b) }
      is_own ? start : start_worker
    end

    private

    def start_flushers
      while (flusher = @flushers.pop)
        @forked_jobs.cancel
        @log.attempt("the profiler didn't start") { flusher.start }
      end
    end

    def naming_settings
      yield
    rescue OptionError => e
      raise e.renamed("config.vernier_rs.#{e.option}"), cause: nil
    end

    def in_rake_task? = defined?(::Rake.application) && ::Rake.application.top_level_tasks.any?

    def hooks = Array(@settings.hooks).map { _1.to_s == "rails" ? QueriesAndViews : _1 }

    # An empty variable of the environment must not make the application's root the folder.
    def output_dir(root)
      given = @settings.output_dir
      if given && given != ""
        Check.refuse(:output_dir, given, "a folder") unless Check.path?(given)
        OutputDir.new(File.expand_path(given, root), @settings.keep_bytes, @log)
      elsif @settings.slower_than
        @log.warn("config.vernier_rs.slower_than needs #{OutputDir::SETTING}, " \
                  "so slow requests aren't saved")
      end
    end

    def pyroscope
      return unless @settings.pyroscope

      options = Check.table(:pyroscope, @settings.pyroscope)
      begin
        Pyroscope.new(url: nil, app: nil, **options)
      rescue OptionError => e
        raise e.renamed("pyroscope[:#{e.option}]") unless e.option == :url

        @log.warn("#{e.message_for("config.vernier_rs.pyroscope[:url]")}, so nothing is pushed")
      end
    end

    def slow_requests
      folder = @settings.slower_than && @output&.folder("slow") or return {}

      { slower_than: @settings.slower_than, hooks:, output_dir: folder, keep_bytes: @output.bound,
        logger: @logger, beside: [@time_collector, interval] }
    end

    def flushers
      objects = ObjectSampling.new(@settings)
      time = flusher(".", 1) do
        @time_collector = Collector.new(:wall, interval:, hooks:, **objects.for_allocations)
      end
      options = objects.for_heap
      heap = options && flusher("heap", PERIODS_A_HEAP) { Collector.new(:retained, options) }
      [time, heap, malloc_flusher].select(&:itself)
    end

    def malloc_flusher
      return unless Check.one_of(:malloc, @settings.malloc || false, [true, false])

      flusher("malloc", PERIODS_A_HEAP) { Collector.new(:malloc, gc: false) }
    end

    def interval = @settings.interval || INTERVAL

    # Nil if the periods would have nowhere to go. The block makes the collector.
    def flusher(folder_name, periods)
      files = files_in(folder_name)
      return unless files || @pyroscope

      seconds = Check.seconds(:flush_interval, @settings.flush_interval || 30) * periods
      Flusher.new(yield, interval: seconds, logger: @logger, on_flush: @pyroscope, **files.to_h)
    end

    def files_in(folder_name)
      folder = @output&.folder(folder_name) or return

      pattern = File.join(folder, OutputDir::PERIOD_NAME)
      { pattern: Series.new(pattern, keep: @settings.keep || 120, keep_bytes: @output.bound,
                                     option: :output_dir, is_compact: true) }
    end
  end
  private_constant :Setup
end
