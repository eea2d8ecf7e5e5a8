# frozen_string_literal: true

require_relative "../vernier_rs"
require_relative "flusher/courier"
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

    def initialize(collector, interval: 30, pattern: nil, keep: nil, on_flush: nil, logger: nil, priority: nil)
      @collector = collector.is_a?(Collector) ? collector : Check.refuse(:collector, collector, "a Collector")
      @interval = Check.seconds(:interval, interval)
      @priority = priority && Check.number(:priority, priority, -3..3, "a thread's priority, from -3 to 3", &:to_i)
      @log = Log.new(logger)
      @sinks = sinks(pattern, keep, on_flush)
      @start_ticket = [true]
      @stop_ticket = []
      @is_paused = @owns_collector = false
    end

    # Starts the collector too, unless it has been started.
    def start
      raise Error, "this flusher has already been started; make a new one" unless @start_ticket.pop

      @owns_collector = @collector.__send__(:unstarted?)
      @collector.start if @owns_collector
      raise Error, "this flusher's collector isn't running" unless recording?

      Thread.handle_interrupt(Native::NO_INTERRUPTS) { launch }
      self
    end

    # Flushes what is left, and stops the collector if #start started it. A second call does nothing.
    def stop
      Thread.handle_interrupt(Native::NO_INTERRUPTS) { wind_up if @stop_ticket.pop }
      self
    end

    # Pauses the collector, and flushes nothing until #resume or #stop.
    def pause = switch(true) { @collector.pause }

    def resume = switch(false) { @collector.resume }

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
      raise ArgumentError, "a flusher needs a pattern: for its files, or on_flush:" unless pattern || on_flush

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
      @index = -1
      @couriers = @sinks.map { |sink| Courier.new(sink, @log, @priority) }
      @clockwork = Background::Clockwork.new("flusher", @interval, priority: @priority) do
        Thread.handle_interrupt(Native::NO_INTERRUPTS) { pass_on(:flush) unless @is_paused }
      end
      @stop_ticket.replace([true])
      Lifecycle.observe(self)
    end

    def wind_up
      Lifecycle.forget(self)
      @clockwork.stop
      pass_on(@owns_collector ? :flush_last : :flush)
      deadline = Background.clock + PATIENCE
      @couriers.each { |courier| courier.finish(deadline) }
    end

    def pass_on(method)
      @log.attempt("a flush failed") do
        result = read(method) if recording?
        next unless result

        result.meta[:flush] = { **result.meta[:flush].to_h, index: @index += 1, lost: @couriers.map(&:lost).max }
        parcel = Courier::Parcel.new(result, @couriers.map { true })
        @couriers.each { |courier| courier.deliver(parcel) }
      end
    end

    # A result that is incomplete is passed on all the same.
    def read(method)
      @collector.__send__(method)
    rescue Error => e
      @log.warn(e.message) unless e.message == @last_failure
      @last_failure = e.message
      e.result
    end

    def leaving = (running? && recording?).tap { stop }

    def staying(was_running) = was_running && relaunch

    def follow_fork
      @stop_ticket.clear
      Lifecycle.forget(self)
      relaunch if @collector.__send__(:stoppable?)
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
