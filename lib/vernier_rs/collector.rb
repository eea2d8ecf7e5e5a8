# frozen_string_literal: true

require_relative "collector/marking"
require_relative "collector/reading"
require_relative "family"
require_relative "hook_set"
require_relative "interception"
require_relative "labels"
require_relative "options"
require_relative "result"
require_relative "stack_table"
require_relative "threads"
require_relative "unfinished"

module VernierRs
  # Records one profile. Any number may run at once, and any thread or trap may start or stop one.
  class Collector
    attr_reader :stack_table

    def initialize(mode, options = {})
      unless Ractor.current == Ractor.main
        raise Error, "profile from the main Ractor: it samples the others too"
      end

      @options = Options.new(mode, options)
      @destination = @options.destination
      prepare
    end

    def start
      unless @start_ticket.pop
        raise Error, "this collector has already been started; make a new one"
      end

      launch { GC.start if @options[:gc] }
    end

    # Returns the Result, and writes it if +out+ was given. In a child forked since the start, the
    # result is empty and nothing is written.
    def stop
      Native.masking do
        raise Error, "this collector isn't running" unless @stop_ticket.pop

        ended_at = end_recording
        @result = exclusively { read_last(ended_at) }
        @result.__send__(:save, @destination) if @destination && !inherited?
        vouch_for(@result)
      end
    end

    # Takes no samples until #resume. Retained mode still sees frees.
    def pause
      while_running do
        @family&.remember
        halt { @recorder.pause }
        self
      end
    end

    def resume = while_running { tap { record unless inherited? } }

    # In retained mode: tracks no new objects, and still sees frees.
    def drain
      raise Error, "drain needs a collector in :retained mode" unless retained?

      pause
    end

    # Records the caller's stack, in custom mode.
    def sample
      unless @options.mode == :custom && stoppable?
        raise Error, "sample needs a running collector in :custom mode"
      end

      @recorder.sample
    end

    def inspect = "#<#{self.class} #{@options.mode}, #{recording? ? "running" : "not running"}>"

    private

    attr_reader :result, :family

    def prepare
      @stack_table = StackTable.new
      @recorder = @options.new_recorder(@stack_table)
      # Each step takes its ticket. Array#pop is atomic, and unlike a Mutex it works in a trap.
      @start_ticket = [true]
      @stop_ticket = []
      @baton = Baton.new
      @pid = @result = @app_root = @flushed_at = @window_failure = nil
      @window = @options[:window]&.then { |seconds| Window.new(seconds) }
      @family = Family.new(@recorder) if @options[:threads] == :current
      @hooks = HookSet.new(@options[:hooks], self)
    end

    def launch
      yield if block_given?
      Native.masking { begin_recording }
      # Not with interrupts held back: a thread that a hook starts would inherit that.
      @hooks.enable
      @window&.start(method(:give_window_up)) { keep_window }
      started = true
    ensure
      Native.masking { abandon unless started }
    end

    # Begins anew in a forked child. +out+ is the parent's, and a collection would copy the whole
    # heap.
    def restart
      @destination = nil if inherited?
      abandon
      prepare
      @start_ticket.clear
      launch
    end

    def unstarted? = !@start_ticket.empty?

    def retained? = @options.mode == :retained

    def stoppable? = !@stop_ticket.empty?

    def inherited? = !@pid.nil? && @pid != Process.pid

    def recording? = stoppable? && !inherited?

    def while_running(&)
      raise Error, "this collector isn't running" unless stoppable?

      Native.masking(&)
    end

    def begin_recording
      Interception.install if @options[:sampling] == :signal
      @app_root = Roots.working_directory
      @pid = Process.pid
      Unfinished.add(self) if @destination
      # The ticket comes first: a trap may raise even here.
      @stop_ticket << true
      record
    end

    def record
      @recorder.record(@family&.members)
      return unless @options.timed?

      Threads.introduce
      Labels.introduce
    end

    # Threads that the sampler hasn't met are taken on before a stretch of the profile ends.
    def halt
      Threads.introduce if @options.timed?
      yield
    end

    # Stops, and keeps nothing.
    def abandon = @stop_ticket.pop && end_recording

    # Returns when the profile ended.
    def end_recording
      @window&.stop(wait: !being_read_here?)
      @hooks.disable
      halt { @recorder.stop }
    ensure
      @recorder.stop
      Labels.rest
      Unfinished.delete(self)
    end
  end
end
