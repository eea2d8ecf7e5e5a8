# frozen_string_literal: true

module StackProf
  # Lays the samples of some runs out as StackProf's Hash.
  class Results
    # A stack's frames and their lines, from the leaf.
    Path = Struct.new(:frames, :lines)

    GC_FRAME = ["(garbage collection)", "", 0].freeze
    OWN_METHODS = %w[StackProf.start StackProf.stop].freeze

    def initialize(runs)
      @run = runs.last
      @ids = {}
      @paths = Hash.new { |paths, table| paths[table] = {} }.compare_by_identity
      @samples = runs.flat_map(&:samples).select { path_of(_1) }
    end

    def to_h
      data = { version: 1.2, mode: @run.mode, interval: @run.interval,
               samples: @samples.sum(&:weight), gc_samples: @samples.select(&:is_gc).sum(&:weight),
               missed_samples: 0, metadata: @run.options[:metadata] || {}, frames: }
      @run.options[:raw] && @samples.any? ? data.merge(raw_stacks, raw_times) : data
    end

    private

    def id_of(frame) = @ids[frame] ||= @ids.size + 1

    # Nil for the work of starting and stopping.
    def path_of(sample)
      return @gc_path ||= Path.new([id_of(GC_FRAME)], [0]) if sample.is_gc

      known = @paths[sample.table]
      known.fetch(sample.stack) { known[_1] = read_path(sample.table, _1) }
    end

    def read_path(table, stack)
      frames = table.stack(stack).frames
      return if frames.any? { OWN_METHODS.include?(_1.label) }

      ids = frames.map { id_of([_1.label, _1.filename, table.func_first_lineno(_1.func.idx)]) }
      Path.new(ids, frames.map(&:line))
    end

    def frames
      all = @ids.to_h do |(name, file, line), id|
        [id,
         { name:, file:, line: (line if line&.positive?), total_samples: 0, samples: 0 }.compact]
      end
      weights = Hash.new(0).compare_by_identity
      @samples.each { weights[path_of(_1)] += _1.weight }
      weights.each { |path, weight| count(all.values_at(*path.frames), path, weight) }
      all
    end

    def count(frames, path, weight)
      frames.first[:samples] += weight
      frames.uniq(&:object_id).each { _1[:total_samples] += weight }
      return if @run.options[:aggregate] == false

      frames.each_with_index do |frame, depth|
        count_edge(frame, path.frames[depth - 1], weight) unless depth.zero?
        count_line(frame, path.lines[depth], weight, depth.zero? ? weight : 0)
      end
    end

    def count_edge(frame, callee, weight)
      edges = frame[:edges] ||= {}
      edges[callee] = edges.fetch(callee, 0) + weight
    end

    def count_line(frame, line, total, own)
      return unless line.positive?

      lines = frame[:lines] ||= {}
      earlier = lines.fetch(line, [0, 0])
      lines[line] = [earlier[0] + total, earlier[1] + own]
    end

    # For each run of one stack: its depth, its frames or lines from the root, and its weight.
    def raw_stacks
      runs = @samples.chunk { path_of(_1) }.map { |path, run| [path, run.sum(&:weight)] }
      { raw: :frames, raw_lines: :lines }.transform_values do |part|
        runs.flat_map { |path, weight| [path.frames.size, *path[part].reverse, weight] }
      end
    end

    # Viewers take a delta for the sample's length, so that of a tick is the interval.
    def raw_times
      step = @run.timed? ? @run.interval : 0
      times = @samples.flat_map do |sample|
        (sample.weight - 1).downto(0).map { sample.time - (_1 * step) }
      end
      start = [@run.started_at, times.first].min
      gaps = [start, *times].each_cons(2).map { |earlier, later| later - earlier }
      { raw_sample_timestamps: times.sort,
        raw_timestamp_deltas: @run.timed? ? [step] * times.size : gaps }
    end
  end
  private_constant :Results
end
