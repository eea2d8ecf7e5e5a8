# frozen_string_literal: true

require_relative "hook_set"
require_relative "jobs"
require_relative "marker"
require_relative "options"
require_relative "request"
require_relative "result"
require_relative "roots"
require_relative "stack_table"
require_relative "runtime/clock"
require_relative "runtime/exit_saver"
require_relative "runtime/fibers"
require_relative "runtime/labels"
require_relative "runtime/running"
require_relative "runtime/threads"
require_relative "runtime/vm_check"
require_relative "runtime/vm_counters"
require_relative "runtime/window_keeper"
require_relative "runtime/windows"

module VernierRs
  # Records one profile. Any number may run at once, and any thread or trap may start or stop one.
  #
  # The extension defines the class. It owns the state and the data, and has #state, #stack_table
  # and #sample. This half checks the options, runs the hooks and writes the result.
  class Collector
    def initialize(mode, options = {})
      unless Ractor.current == Ractor.main
        raise Error, "profile from the main Ractor: it samples the others too"
      end

      @options = Options.new(mode, options)
      @destination = @options.destination
      @reading = TrapSafeLock.new
      @started_in = @after_flush = nil
      prepare_run
    end

    def start
      GC.start if @options[:gc] && state == :new
      start_run
    end

    # Returns the Result, and writes it if +out+ was given. In a child forked since the start, the
    # result is empty and nothing is written.
    def stop
      Native.masking do
        note_unfinished
        is_inherited = end_run == :inherited
        result, failure = @reading.synchronize { read_result(:last) }
        @destination.save(result) if @destination && !is_inherited
        raise_if_incomplete(result, failure)
      end
    end

    # Drops whatever it holds, and starts a new profile with the same options. This is how a forked
    # child goes on with a collector that it inherited; +out+ then stays the parent's.
    def restart
      Native.masking do
        @destination = nil unless @started_in.nil? || @started_in == Process.pid
        hooks = @hooks if state == :inherited && @hooks.survive_forks?
        end_run(keeps_hooks: hooks) if started?
        @reading.synchronize { prepare_run(hooks) }
      end
      start_run
    end

    # Takes no samples until #resume. Retained and malloc mode still see frees.
    def pause
      Native.masking { pause_recording }
      self
    end

    def resume
      Native.masking do
        resume_recording
        report_to_sampler
      end
      self
    end

    # In retained mode: tracks no new objects, and still sees frees.
    def drain
      raise Error, "drain needs a collector in :retained mode" unless @options.mode == :retained

      pause
    end

    # A Result of what is held now. Recording goes on.
    def snapshot = raise_if_incomplete(*exclusively { read_result(:snapshot) })

    # The same, and what it holds is then dropped. In retained mode, the objects stay tracked. After
    # a failure, recording starts again.
    def flush
      exclusively do
        result = failure = nil
        Clock.timing_flush { (result, failure = read_result(:flush)).first }
        @after_flush&.call(result)
        raise_if_incomplete(result, failure)
      ensure
        @window&.forget_gap
        revive_after(failure)
      end
    end

    # The clock of samples and markers: monotonic nanoseconds.
    def current_time = Clock.nanoseconds

    # Adds a marker to the timeline of the thread with that +object_id+. The data is copied.
    def add_marker(name:, start:, finish:, thread: Threads.current_id,
                   phase: Marker::Phase::INTERVAL, data: nil)
      whole = 0...(2**63)
      phases = 0..Marker::Phase::INTERVAL_END
      thread = Check.number(:thread, thread, whole, "a Thread's object_id", &:to_i)
      start = Check.number(:start, start, whole, "a time from current_time", &:to_i)
      finish &&= Check.number(:finish, finish, whole, "a time from current_time, or nil", &:to_i)
      phase = Check.number(:phase, phase, phases, "a constant of Marker::Phase", &:to_i)
      store_marker(thread, name, start, finish, phase, data) if takes_marker_for?(thread)
    end

    # Marks the time that the block takes, even if it raises, and returns its value.
    def record_interval(category, name = category)
      start = current_time
      begin
        yield
      ensure
        data = { type: "UserTiming", entryType: "measure", name: }
        add_marker(name: category, start:, finish: current_time, data:)
      end
    end

    def inspect
      "#<#{self.class} #{@options.mode}, #{recording? ? "running" : "not running"}>"
    end

    private

    # For a flusher.
    def of_heap? = Options::OF_MEMORY.include?(@options.mode)

    # For a flusher in a job's fork: the parent's period will bring the hooks' schemas.
    def flush_without_schemas = @hooks.without_schemas { flush }

    # For RecentPeriods: the first gets each flush's Result, and no flush comes during the block of
    # the second.
    attr_writer :after_flush

    def with_snapshot = exclusively { yield read_result(:snapshot).first }

    def recording? = (state in :running | :paused)

    def started? = (state in :running | :paused | :inherited)

    def prepare_run(hooks = nil)
      configure_recording(@options.to_native)
      @app_root = @enclosing = @vm_counters = @window = @exit_saver = nil
      @is_down = false
      @hooks = hooks || HookSet.new(@options[:hooks], self)
    end

    def start_run
      is_ours = is_ready = false
      VmCheck.before_start
      Native.masking { begin_recording { is_ours = true } }
      # Not with interrupts held back: a thread that a hook starts would inherit that.
      @hooks.enable
      Jobs.install
      keep_window if @options[:window]
      is_ready = true
    ensure
      Native.masking { end_run if is_ours && !is_ready && started? }
    end

    # Yields once it is certain that no other caller has started the collector.
    def begin_recording
      Interception.wrap_signal_methods if @options[:sampling] == :signal
      counters = VmCounters.new if @options.mode in :wall | :cpu
      start_recording
      yield
      Running.add(self) if counters
      @vm_counters = counters
      @started_in = Process.pid
      @enclosing = Request.current
      @app_root = Roots.working_directory
      @exit_saver = @destination && ExitSaver.new(self, @destination, @options.mode)
      report_to_sampler
    end

    def report_to_sampler
      Labels.report_all
      Fibers.report_suspended if @options.mode == :wall
    end

    # Ends the recording, and returns the state that it was in.
    def end_run(keeps_hooks: false)
      stop_recording do
        @exit_saver&.cancel
        @window&.stop
        @hooks.disable unless keeps_hooks
      end
    ensure
      Labels.stop_tracing_if_unused
    end

    def takes_marker_for?(id)
      return false unless takes_markers?
      return true if includes?(Thread.current)

      thread = Threads.find(id) unless id == Threads.current_id
      !thread.nil? && includes?(thread)
    end

    def keep_window
      Windows.add(self)
      @window = WindowKeeper.new(@options[:window]) do
        exclusively { advance_window { reading_context(:flush) }.tap { revive_after(_1) } }
      rescue Error
        raise if started?
      end
    end

    # If the cause of the failure is still there, the next period tries again.
    def revive_after(failure)
      return unless failure || @is_down

      @is_down = true
      revive_recording
      Native.disown_start if BackgroundThread.current?
      report_to_sampler
      @is_down = false
    rescue Error
      nil
    end

    def exclusively(&)
      raise Error, "this thread is already reading the collector" if @reading.owned?

      Native.masking { @reading.synchronize(&) }
    end

    def reading_context(kind)
      vm = @vm_counters&.read(ends_period: kind == :flush || !@options[:window].nil?)
      { roots: Roots.describe(@app_root), schemas: @hooks.schemas, vm:,
        counters: @hooks.gather(:firefox_counters) }
    end

    # The request that a profile was started in is no part of that profile.
    def note_unfinished
      Request.note_unfinished(@enclosing) if state == :running && (@options.mode in :wall | :cpu)
    end

    # Returns the Result, and why it is incomplete if it is.
    def read_result(kind)
      note_unfinished unless kind == :last
      arguments = [@options[:metadata], {}, @hooks.hooks]
      result, notes = read_recording(kind, arguments) { reading_context(kind) }
      result.meta.merge!(@options.to_meta(**notes.slice(:used_safepoints, :scale)))
      [result, notes[:failure]]
    end

    def raise_if_incomplete(result, failure)
      message, cause = failure && "the profile is incomplete: #{failure}"
      message, cause = @hooks.take_failure || @window&.gap unless message
      message ? raise(Error.new(message, result:), cause:) : result
    end
  end
end
