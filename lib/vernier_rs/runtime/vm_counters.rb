# frozen_string_literal: true

module VernierRs
  # What YJIT and the garbage collector say of a period, for the findings and for +diff+.
  class VmCounters
    MEGABYTE = 1 << 20
    GC_SETTINGS = ENV.select { |name, _| name.start_with?("RUBY_GC_") }.map { _1.join("=") }.freeze

    # Ruby doesn't tell YJIT's limits. A server may overwrite its command line, so it is read early.
    command = File.readable?("/proc/self/cmdline") ? File.binread("/proc/self/cmdline") : ""
    sizes = "#{ENV.fetch("RUBYOPT", "").b} #{command}"
            .scan(/--yjit-(exec-mem|mem)-size=(\d+)/).to_h
    CODE_LIMIT = sizes.fetch("exec-mem") { 48 if RUBY_VERSION < "3.4" }&.to_i
    TOTAL_LIMIT = sizes.fetch("mem") { 128 if RUBY_VERSION >= "3.4" }&.to_i
    SIZES_IN_BYTES = GC.stat.key?(:heap_allocatable_bytes)
    private_constant :MEGABYTE, :GC_SETTINGS, :CODE_LIMIT, :TOTAL_LIMIT, :SIZES_IN_BYTES

    def initialize
      @start = counters(yjit_stats, GC.stat_heap.values)
    end

    # The fields of the extension's +Vm+.
    def read(ends_period:)
      stats = yjit_stats
      heaps = GC.stat_heap.values
      now = counters(stats, heaps)
      moved = now.to_h { |name, count| [name, [count - @start[name], 0].max] }
      @start = now if ends_period
      pools = heaps.each_with_index.map do |heap, index|
        { slot_size: heap[:slot_size].to_i, slots: heap[:heap_eden_slots].to_i,
          allocations: moved.delete(index) }
      end
      { yjit: yjit_state(stats), gc_settings: GC_SETTINGS, pools:,
        sizes_pools_in_bytes: SIZES_IN_BYTES, **moved }
    end

    private

    def yjit_stats = (RubyVM::YJIT.runtime_stats if defined?(RubyVM::YJIT))

    # A size pool's allocations are under its index. A count that this Ruby lacks is zero.
    def counters(stats, heaps)
      allocations, *times = GC.stat.values_at(:total_allocated_objects, :marking_time,
                                              :sweeping_time)
      marking_time, sweeping_time = times.map { _1.to_i * 1_000_000 }
      by_pool = heaps.each_with_index.to_h { |heap, index| [index, heap[:total_allocated_objects]] }
      by_pool.merge(compile_time: stats.to_h[:compile_time_ns], collections: GC.count,
                    allocations:, marking_time:, sweeping_time:).transform_values(&:to_i)
    end

    def yjit_state(stats)
      return full?(stats) ? :full : :on if stats

      has_other_jit = defined?(RubyVM::ZJIT) && RubyVM::ZJIT.enabled?
      defined?(RubyVM::YJIT) && !has_other_jit ? :off : :unavailable
    end

    # Far past a limit, the program must have set another.
    def full?(stats)
      code, rest = stats.values_at(:code_region_size, :yjit_alloc_size).map { _1.to_f / MEGABYTE }
      [[CODE_LIMIT, code], [TOTAL_LIMIT, code + rest]].any? do |limit, used|
        limit && used.between?((0.97 * limit) - 0.1, (1.05 * limit) + 2)
      end
    end
  end
  private_constant :VmCounters
end
