# frozen_string_literal: true

require_relative "../vernier_rs"

# Or the first of its parts would autoload this file again.
class VernierRs::Flusher; end # rubocop:disable Lint/EmptyClass, Style/ClassAndModuleChildren

require_relative "flusher/dispatch"
require_relative "flusher/fork_mail"
require_relative "runtime/log"
require_relative "storage/series"

module VernierRs
  # Flushes a collector every +interval+ seconds, to files, to +on_flush+, or to both. It flushes
  # after the last at_exit block too, and starts again with its collector in a forked child. A
  # child that was forked for a job gives its periods to its parent.
  class Flusher
    # How long #stop waits for the sinks, in seconds. A server gets only the sink's Patience.
    STOP_TIMEOUT = 5
    private_constant :STOP_TIMEOUT

    def initialize(collector, interval: 30, pattern: nil, keep: nil, keep_bytes: nil, on_flush: nil,
                   logger: nil, priority: nil)
      Check.refuse(:collector, collector, "a Collector") unless collector.is_a?(Collector)
      @collector = collector
      @interval = Check.seconds(:interval, interval)
      wanted = "a thread's priority, from -3 to 3"
      @priority = priority && Check.number(:priority, priority, -3..3, wanted, &:to_i)
      @log = Log.new(logger)
      @mail = ForkMail.new(@log)
      @sinks = sinks(pattern, { keep:, keep_bytes: }.compact, on_flush)
      # Each step takes its ticket. Array#pop is atomic, and unlike a Mutex it works in a trap.
      @start_ticket = [true]
      @stop_ticket = []
      @is_paused = @owns_collector = @is_unfinished = @is_stopped = false
      @stopping_thread = nil
    end

    # Starts the collector too, unless it has been started.
    def start
      raise Error, "this flusher has already been started; make a new one" unless @start_ticket.pop

      @owns_collector = @collector.state == :new
      @collector.start if @owns_collector
      raise Error, "this flusher's collector isn't running" unless recording?

      Native.masking { launch }
      self
    end

    # Flushes what is left, and stops the collector if #start started it. A second call only waits
    # for the first.
    def stop
      @is_stopped = @start_ticket.empty?
      Native.masking do
        begin_stop
      ensure
        await_sinks(Clock.seconds)
      end
      self
    end

    # Pauses the collector, and flushes nothing until #resume or #stop.
    def pause
      change_pause(true)
      @collector.pause
      self
    end

    def resume
      change_pause(false)
      @collector.resume
      @dispatch.deliver_held
      self
    end

    # Flushes while the block runs, and returns its value.
    def run
      raise ArgumentError, "run needs a block; without one, use start" unless block_given?

      start
      begin
        yield @collector
      ensure
        stop
      end
    end

    def inspect = "#<#{self.class} every #{@interval} s, #{running? ? "running" : "not running"}>"

    private

    def sinks(pattern, bounds, on_flush)
      unless pattern || on_flush
        raise ArgumentError, "a flusher needs a pattern: for its files, or on_flush:"
      end

      bounds.each { |name, it| Check.refuse(name, it, "left out without a pattern") unless pattern }
      series = pattern.is_a?(Series) ? pattern : pattern && Series.new(pattern, **bounds)
      [series, Check.callable(:on_flush, on_flush, "each Result")].compact
    end

    def running? = !@stop_ticket.empty?

    def recording? = (@collector.state in :running | :paused)

    def change_pause(is_paused)
      raise Error, "this flusher isn't running" unless running?

      @is_paused = is_paused
    end

    def launch
      @dispatch = Dispatch.new(@collector, @sinks, @mail, @log, @priority)
      options = { priority: @priority, awaited: calls_program?, lazy: JobFork.expected? }
      @timer = PeriodicTimer.new("flusher", @interval, **options) do
        Native.masking { @is_paused ? @dispatch.hold_period : @dispatch.deliver_period }
      end
      @stop_ticket.replace([true])
      Supervisor.register(self, policy)
    ensure
      @log.attempt("the collector didn't stop") { @collector.stop } if @owns_collector && !running?
    end

    def calls_program? = !@sinks.all?(BuiltInSink)

    def begin_stop
      return unless @stop_ticket.pop

      begin
        @stopping_thread = Thread.current
        @dispatch.limit_patience
        @timer.stop
        Patience.uncounted { @dispatch.deliver_period(is_last: true, stop: @owns_collector) }
      ensure
        @is_unfinished = true
      end
    end

    def await_sinks(since)
      return wait_for_other_stop unless @is_unfinished && @stopping_thread == Thread.current

      begin
        @is_unfinished = false
        @dispatch.finish(since + STOP_TIMEOUT)
      ensure
        @stopping_thread = nil
        Supervisor.unregister(self)
      end
    end

    # The other stop may be waiting for one of the flusher's own threads.
    def wait_for_other_stop
      return if @stopping_thread == Thread.current || BackgroundThread.current?

      deadline = Clock.seconds + STOP_TIMEOUT
      sleep 0.01 while @stopping_thread && Clock.seconds < deadline
    end

    def policy
      Supervisor::Policy.new(exit_stage: :last, before_exit: method(:before_exit),
                             at_exit: (method(:deliver_early) if calls_program?),
                             await_exit: method(:await_exit), after_fork: method(:after_fork),
                             before_fork: (method(:before_fork) unless of_heap?),
                             save_at_once: method(:handed_over?),
                             exit_cancelled: ->(was_running) { relaunch if was_running })
    end

    # The program's sink may need something that an older at_exit block shuts down.
    def deliver_early
      return unless running?

      @dispatch.limit_patience
      Native.masking { @is_paused ? @dispatch.deliver_held : @dispatch.deliver_period }
    end

    # The heap of a job's fork is about to go, and reading it would take a collection.
    def before_exit
      return false if JobFork.current? && of_heap?

      was_running = running? && recording?
      Native.masking { begin_stop }
      was_running
    end

    # A worker's first fork has folders to look up, which lets other threads run.
    def handed_over?
      return false unless JobFork.current? && JobFork.expected?

      of_heap? || (running? && Native.masking { @dispatch.hand_over })
    end

    def await_exit(since)
      Native.masking { running? ? @dispatch.catch_up(since + STOP_TIMEOUT) : await_sinks(since) }
    end

    def of_heap? = @collector.__send__(:of_heap?)

    def before_fork = running? && @mail.before_fork

    # A sink's own child would call the sink again.
    def after_fork
      was_running = @stop_ticket.pop
      @stopping_thread = nil
      @mail.after_fork
      Supervisor.unregister(self)
      return if of_heap? && JobFork.expected?

      relaunch if was_running && @collector.state == :inherited && !BackgroundThread.current?
    end

    # Another thread may call #stop while an +exec+ that will fail has the flusher stopped.
    def relaunch
      return if @is_stopped

      @log.attempt("process #{Process.pid} isn't profiled") do
        @collector.restart unless recording?
        @collector.pause if @is_paused
        launch
        stop if @is_stopped
      end
    end
  end
end
