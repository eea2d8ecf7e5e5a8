# frozen_string_literal: true

require_relative "hook_set"
require_relative "interception"
require_relative "marker"
require_relative "options"
require_relative "result"
require_relative "roots"
require_relative "stack_table"
require_relative "threads"
require_relative "unfinished"

module VernierRs
  # Records one profile. Any number may run at once, and any thread or trap may start or stop one.
  class Collector
    attr_reader :stack_table

    def initialize(mode, options = {})
      raise Error, "profile from the main Ractor: it samples the others too" unless Ractor.current == Ractor.main

      @options = Options.new(mode, options)
      @stack_table = StackTable.new
      @recorder = Native::Recorder.new(@stack_table, custom?, @options.interval, @options.sampling == :signal)
      # Each step takes its ticket. Array#pop is atomic, and unlike a Mutex it works in a trap.
      @start_ticket = [true]
      @stop_ticket = []
      @pid = @result = nil
      @hooks = HookSet.new(@options.hooks, self)
    end

    def start
      raise Error, "this collector has already been started; make a new one" unless @start_ticket.pop

      begin
        Thread.handle_interrupt(Native::NO_INTERRUPTS) { begin_recording }
        # Not with interrupts held back: a thread that a hook starts would inherit that.
        @hooks.enable
        started = true
      ensure
        Thread.handle_interrupt(Native::NO_INTERRUPTS) { end_recording if !started && @stop_ticket.pop }
      end
    end

    # Returns the Result, and writes it if +out+ was given. In a child forked since the start, the
    # result is empty and nothing is written.
    def stop
      Thread.handle_interrupt(Native::NO_INTERRUPTS) do
        raise Error, "this collector isn't running" unless @stop_ticket.pop

        end_recording
        deliver
      end
    end

    # Records the caller's stack, in custom mode.
    def sample
      raise Error, "sample needs a running collector in :custom mode" unless custom? && stoppable?

      @recorder.sample
    end

    # The clock of samples and markers: monotonic nanoseconds.
    def current_time = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

    # Adds a marker to the timeline of the thread with that +object_id+. The data is copied.
    def add_marker(name:, start:, finish:, thread: Threads.current_id, phase: Marker::Phase::INTERVAL, data: nil)
      unless phase.is_a?(Integer) && phase.between?(Marker::Phase::INSTANT, Marker::Phase::INTERVAL_END)
        raise ArgumentError, "phase must be a constant of VernierRs::Marker::Phase (got #{phase.inspect})"
      end

      thread = whole(:thread, thread, "a Thread's object_id")
      start = whole(:start, start, "a time from current_time")
      finish &&= whole(:finish, finish, "a time from current_time, or nil")
      @recorder.add_marker(thread, name, start, finish, phase, data) if @result.nil? && !inherited?
    end

    # Marks the time that the block takes, even if it raises, and returns its value.
    def record_interval(category, name = category)
      start = current_time
      begin
        yield
      ensure
        add_marker(name: category, start:, finish: current_time,
                   data: { type: "UserTiming", entryType: "measure", name: })
      end
    end

    def inspect = "#<#{self.class} #{@options.mode}, #{recording? ? "running" : "not running"}>"

    private

    attr_reader :result

    def custom? = @options.mode == :custom

    def stoppable? = !@stop_ticket.empty?

    def inherited? = !@pid.nil? && @pid != Process.pid

    def recording? = stoppable? && !inherited?

    def begin_recording
      Interception.install if !custom? && @options.sampling == :signal
      @app_root = Roots.working_directory
      @pid = Process.pid
      # The ticket comes first: a trap may raise even here.
      @stop_ticket << true
      @recorder.start
      Unfinished.add(self) if @options.destination
      adopt_threads
    end

    def end_recording
      @hooks.disable
      adopt_threads
    ensure
      @recorder.stop
      Unfinished.delete(self)
    end

    def adopt_threads
      Threads.introduce_to(@recorder) unless custom?
    end

    def deliver
      schemas, counters = %i[firefox_marker_schema firefox_counters].map { |method| @hooks.gather(method) }
      profile = @recorder.finish(Roots.describe(@app_root), schemas, counters)
      @result = Result.__send__(:new, profile, stack_table, @options, @hooks.hooks)
      @result.__send__(:save, @options.destination) if @options.destination && !inherited?

      failure = profile.facts[:failure]
      message, cause = failure ? "the profile is incomplete, after an internal error: #{failure}" : @hooks.failure
      raise Error.new(message, result: @result), cause: cause if message

      @result
    end

    def whole(name, value, wanted)
      return value.to_i if value.is_a?(Numeric) && value.real? && value.finite? && value >= 0 && value < 2**63

      raise ArgumentError, "#{name} must be #{wanted} (got #{value.inspect})"
    end
  end
end
