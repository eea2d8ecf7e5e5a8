# frozen_string_literal: true

require_relative "vernier_rs/version"
require_relative "vernier_rs/error"
require_relative "vernier_rs/native"
require_relative "vernier_rs/collector"
require_relative "vernier_rs/heap_snapshot"
require_relative "vernier_rs/heap_tracker"
require_relative "vernier_rs/memory_leak_detector"
require_relative "vernier_rs/request"

# A sampling profiler that shows where time and memory go, across threads, the GVL and GC.
module VernierRs
  autoload :ActiveJobLabels, "#{__dir__}/vernier_rs/job_labels"
  autoload :SidekiqMiddleware, "#{__dir__}/vernier_rs/job_labels"
  autoload :Flusher, "#{__dir__}/vernier_rs/flusher"
  autoload :Measurement, "#{__dir__}/vernier_rs/measurement"
  autoload :Middleware, "#{__dir__}/vernier_rs/middleware"
  autoload :Output, "#{__dir__}/vernier_rs/output"
  autoload :ParsedProfile, "#{__dir__}/vernier_rs/parsed_profile"
  autoload :Pyroscope, "#{__dir__}/vernier_rs/pyroscope"
  private_constant :Measurement

  @started = nil

  # Runs the block with these labels on its samples, beside any that are there already. Fibers and
  # threads that it starts inherit them. A nil takes a label away.
  def self.with_labels(labels = nil, **named)
    outer = Fiber[Labels::KEY]
    named = Check.table(:labels, labels).merge!(named) if labels
    begin
      Labels.set(Labels.link(named, outer))
      yield
    ensure
      Labels.set(outer)
    end
  end

  # Runs the block as one unit of work, of which each running profile of time keeps a record. Its
  # samples get the label +request+ and any others, which end with it.
  def self.request(name, id: nil, labels: nil, &)
    raise ArgumentError, "request needs a block" unless block_given?

    own = { request: name }
    Request.new(name, labels ? own.merge!(Check.table(:labels, labels)) : own, id).run(&)
  end

  # Says that the block waits for work, where a report can't tell that by itself. The method's own
  # frame is the mark, so this costs nothing more than a call.
  def self.idle
    raise ArgumentError, "idle needs a block" unless block_given?

    yield
  end

  # Renames the current request or job, if there is one. This is for a router whose patterns the
  # middleware can't see: <tt>name_request("GET /users/:name")</tt>.
  def self.name_request(name)
    Check.refuse(:name, name, "a String or a Symbol") unless name in String | Symbol
    Request.current&.rename(-name.to_s.scrub)
    nil
  end

  class << self
    # Profiles the block and returns a Result. However the block is left, the profile is stopped and
    # written to +out+.
    def profile(mode: :wall, **options)
      unless block_given?
        raise ArgumentError, "profile needs a block; without one, use start_profile"
      end

      collector = Collector.new(mode, options)
      returned = false
      begin
        collector.start
        yield collector
        Native.wipe_machine_stack if Options::OF_MEMORY.include?(mode.to_sym)
        returned = true
      ensure
        # Nothing may come before this call: even a branch is a place where an interrupt can land.
        result = Native.masking { end_profile(collector, returned) }
      end
      result
    end
    alias trace profile
    alias run profile

    # Profiles the objects that the block allocates and that are still alive after it.
    def trace_retained(**options, &) = profile(**options, mode: :retained, &)

    # A Result of who holds each object that is alive now. A forked child does the work, so other
    # threads are paused only for the fork.
    def heap_snapshot(out: nil, format: nil, metadata: nil)
      HeapSnapshot.take(out:, format:, metadata:)
    end

    # Runs the block, and returns its +seconds+ and +cpu_seconds+, and exactly how many
    # +allocations+ and +queries+ its own thread made. Counting objects slows the block.
    def measure(&)
      raise ArgumentError, "measure needs a block" unless block_given?

      Measurement.new(&).to_h
    end

    # Starts the one profile that stop_profile ends. For more at a time, use Collector.
    def start_profile(mode: :wall, **options)
      collector = Collector.new(mode, options)
      earlier = swap_started(collector)
      return collector.start unless %i[running paused].include?(earlier&.state)

      swap_started(nil)
      earlier.stop
      raise "profile already started, stopping..."
    end

    # Ends the profile from start_profile and returns its Result.
    def stop_profile
      Native.masking do
        collector = swap_started(nil)
        raise "profile not started" unless collector && stoppable?(collector)

        collector.stop
      end
    end

    # What the profiler can do with this Ruby on this system, beyond what Ruby's public API allows
    # anywhere: a Hash of names to true or false.
    def capabilities = VmCheck.capabilities

    # How many stacks this process has walked in each way. A fallback is an incremental walk that
    # had to be made again, whole.
    def stack_walks = %i[incremental whole fallback].zip(Native.walk_counts).to_h

    private

    # A Mutex can't be used in a trap, but no other thread can run between these two lines.
    def swap_started(collector)
      earlier = @started
      @started = collector
      earlier
    end

    def stoppable?(collector) = (collector.state in :running | :paused | :inherited)

    # If the block is on its way out with an exception of its own, ours must not replace it.
    def end_profile(collector, returned)
      return collector.stop if stoppable?(collector)

      Native.last_result(collector) if returned
    rescue Error => e
      raise if returned

      Stderr.warn(e.message)
    end
  end
end
