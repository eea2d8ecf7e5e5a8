# frozen_string_literal: true

module StackProf
  # What is recorded between one start and its stop.
  class Run
    # +stack+ is an index in +table+, and +time+ the monotonic microseconds of its last tick.
    Sample = Struct.new(:table, :stack, :weight, :time, :is_gc)

    DEFAULT_INTERVALS = { wall: 1000, cpu: 1000, object: 1, custom: nil }.freeze
    SHORTEST_INTERVAL = 10
    NO_TICKS = 3_600_000_000
    IN_GC = 3

    attr_reader :options, :mode, :interval, :own_stacks, :started_at

    def initialize(options)
      @options = options
      @mode = options[:mode] || :wall
      check
      @interval = options[:interval]&.to_i || DEFAULT_INTERVALS[mode] unless mode == :custom
      @interval = interval.clamp(SHORTEST_INTERVAL..) if timed?
      @pid = Process.pid
      @own_stacks = VernierRs::StackTable.new
      @manual = []
    end

    def timed? = (mode in :wall | :cpu)

    def inherited? = @pid != Process.pid

    def start
      @started_at = now
      @collector = new_collector
      @collector&.start
      self
    end

    def stop
      @result = @collector&.stop
      self
    end

    def add(stack) = @manual << Sample.new(own_stacks, stack, 1, now, false)

    # In order of time.
    def samples
      threads = @result ? @result.threads.values : []
      threads.select! { _1[:is_start] } if mode == :wall
      recorded = threads.flat_map { samples_of(_1) }
      (recorded + @manual).sort_by.with_index { |sample, index| [sample.time, index] }
    end

    private

    def check
      metadata, interval = options.values_at(:metadata, :interval)
      raise ArgumentError, "metadata should be a hash" if metadata && !metadata.is_a?(Hash)
      raise ArgumentError, "unknown profiler mode" unless DEFAULT_INTERVALS.key?(mode)
      return if interval.nil? || (1...1_000_000).cover?(interval)

      raise ArgumentError, "interval is a number of microseconds between 1 and 1 million"
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :microsecond)

    def new_collector
      case mode
      when :wall then VernierRs::Collector.new(:wall, interval:, threads: :current)
      when :cpu then VernierRs::Collector.new(:cpu, interval:)
      when :object
        VernierRs::Collector.new(:cpu, interval: NO_TICKS, allocation_interval: interval)
      end
    end

    def samples_of(thread)
      rows = timed? ? thread : thread[:allocations]
      rows[:samples].each_with_index.map do |stack, index|
        is_gc = rows.dig(:sample_categories, index) == IN_GC && !options[:ignore_gc]
        Sample.new(@result.stack_table, stack, rows[:weights][index],
                   rows[:timestamps][index] / 1000, is_gc)
      end
    end
  end
  private_constant :Run
end
