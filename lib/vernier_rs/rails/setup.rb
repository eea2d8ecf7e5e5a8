# frozen_string_literal: true

require_relative "../flusher"
require_relative "../middleware"

module VernierRs
  # Turns <tt>config.vernier_rs</tt> into a flusher and a middleware. A bad setting is an error at
  # boot, but nothing runs until the process proves to be a server or a job worker.
  class Setup
    # A misspelt setting is a NoMethodError.
    Settings = Struct.new(:enabled, :output_dir, :keep, :flush_interval, :interval, :hooks,
                          :pyroscope, :slower_than, :permit)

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
      @flushers = [flusher].compact
      @is_wanted = settings.enabled
    end

    def permit = @settings.permit

    # The middleware's options.
    def slow_requests
      return {} unless @settings.slower_than

      { **@settings.to_h.slice(:slower_than, :hooks),
        output_dir: @folder && File.join(@folder, "slow"), logger: @logger }
    end

    # For a console or a script.
    def decline
      @is_wanted = false if @is_wanted.nil?
    end

    # Returns whether this process is to be recorded.
    def start
      @is_wanted = !in_rake_task? if @is_wanted.nil?
      if @is_wanted && (flusher = @flushers.pop)
        Log.new(@logger).attempt("the profiler didn't start") { flusher.start }
      end
      @is_wanted
    end

    private

    def in_rake_task? = defined?(::Rake.application) && ::Rake.application.top_level_tasks.any?

    def flusher
      return unless @folder || @settings.pyroscope

      options = { interval: @settings.interval || 10_000, hooks: @settings.hooks }.compact
      interval = Check.seconds(:flush_interval, @settings.flush_interval || 30)
      Flusher.new(Collector.new(:wall, options),
                  interval:, logger: @logger, **files,
                  on_flush: @settings.pyroscope&.then { Pyroscope.new(**_1) })
    end

    def files
      return {} unless @folder

      { pattern: File.join(@folder, "%{pid}-%{isotime}.json.gz"), keep: @settings.keep || 120 }
    end
  end
  private_constant :Setup
end
