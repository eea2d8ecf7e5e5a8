# frozen_string_literal: true

require_relative "../vernier_rs"
require_relative "flusher/dispatch"
require_relative "lifecycle"
require_relative "log"
require_relative "series"

module VernierRs
  # Flushes a collector every +interval+ seconds, to files, to +on_flush+, or to both. It flushes at
  # exit too, and starts again with its collector in a forked child.
  class Flusher
    # How long #stop waits for the sinks, in seconds.
    PATIENCE = 5
    private_constant :PATIENCE

    def initialize(collector, interval: 30, pattern: nil, keep: nil, on_flush: nil,
                   logger: nil, priority: nil)
      @collector =
        collector.is_a?(Collector) ? collector : Check.refuse(:collector, collector, "a Collector")
      @interval = Check.seconds(:interval, interval)
      @priority = priority && Check.number(:priority, priority, -3..3,
                                           "a thread's priority, from -3 to 3", &:to_i)
      @log = Log.new(logger)
      @sinks = sinks(pattern, keep, on_flush)
      @start_ticket = [true]
      @stop_ticket = []
      @is_paused = @owns_collector = @is_forked = false
      @stopper = nil
    end

    # Starts the collector too, unless it has been started.
    def start
      raise Error, "this flusher has already been started; make a new one" unless @start_ticket.pop

      @owns_collector = @collector.__send__(:unstarted?)
      @collector.start if @owns_collector
      raise Error, "this flusher's collector isn't running" unless recording?

      Native.masking { launch }
      self
    end

    # Flushes what is left, and stops the collector if #start started it. A second call only waits
    # for the first.
    def stop = tap { halt(hurry: false) }

    # Pauses the collector, and flushes nothing until #resume or #stop.
    def pause = switch(true) { @collector.pause }

    def resume = switch(false) { @collector.resume && @dispatch.release_held }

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

    def sinks(pattern, keep, on_flush)
      unless pattern || on_flush
        raise ArgumentError, "a flusher needs a pattern: for its files, or on_flush:"
      end

      Check.refuse(:keep, keep, "left out without a pattern") if keep && !pattern
      series = pattern.is_a?(Series) ? pattern : pattern && Series.new(pattern, keep:)
      [series, Check.callable(:on_flush, on_flush, "each Result")].compact
    end

    def running? = !@stop_ticket.empty?

    def recording? = @collector.__send__(:recording?)

    def switch(is_paused)
      raise Error, "this flusher isn't running" unless running?

      @is_paused = is_paused
      yield
      self
    end

    def launch
      @dispatch = Dispatch.new(@collector, @sinks, @log, @priority)
      @clockwork = Background::Clockwork.new(
        "flusher", @interval, priority: @priority, if_killed: method(:give_up)
      ) do
        Native.masking { @is_paused ? @dispatch.hold_back : @dispatch.pass_on(:flush) }
      end
      @stop_ticket.replace([true])
      Lifecycle.observe(self)
    ensure
      @collector.__send__(:abandon) if @owns_collector && !running?
    end

    def give_up
      stop
      @log.warn("the flusher's thread was killed, so it has stopped")
    end

    def halt(hurry:)
      Native.masking { @stop_ticket.pop ? wind_up(hurry) : await_stopper }
    end

    # In a trap, this thread may be the one that the flusher's is waiting for.
    def wind_up(hurry)
      @stopper = Thread.current
      @clockwork.stop(wait: !@collector.__send__(:being_read_here?))
      @dispatch.pass_on(@owns_collector ? :flush_last : :flush)
      @dispatch.finish(Background.clock + PATIENCE, hurry)
    ensure
      @stopper = nil
      Lifecycle.forget(self)
    end

    def await_stopper
      deadline = Background.clock + PATIENCE
      while @stopper && @stopper != Thread.current && !Background.current? &&
            Background.clock < deadline
        sleep 0.01
      end
    end

    # A process that forks for each job can't wait for retries each time.
    def leaving = (running? && recording?).tap { halt(hurry: @is_forked) }

    def staying(was_running) = was_running && relaunch

    # A sink's own child would call the sink again.
    def follow_fork
      was_running = @stop_ticket.pop
      @is_forked = true
      @stopper = nil
      Lifecycle.forget(self)
      relaunch if was_running && @collector.__send__(:stoppable?) && !Background.current?
    end

    def relaunch
      @log.attempt("process #{Process.pid} isn't profiled") do
        @collector.__send__(:restart) unless recording?
        @collector.pause if @is_paused
        launch
      end
    end
  end
end
