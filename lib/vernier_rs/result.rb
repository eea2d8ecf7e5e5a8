# frozen_string_literal: true

require_relative "destination"

module VernierRs
  # A finished profile. Its data stays in Rust until #threads is first read.
  class Result
    private_class_method :new

    # The options and counts. <tt>meta[:user_metadata]</tt> may be changed before writing.
    attr_reader :meta

    attr_reader :stack_table, :hooks, :pid

    # Nanoseconds since the Unix epoch.
    attr_reader :started_at, :end_time

    alias _stack_table stack_table

    def initialize(profile, stack_table, options, hooks)
      @profile = profile
      @stack_table = stack_table
      @hooks = hooks
      facts = profile.facts
      @pid, @started_at, @thread_count, @failure = facts.values_at(:pid, :unix_started_at, :thread_count, :failure)
      @end_time = @started_at + facts[:duration]
      @meta = describe(options, facts)
    end

    # A Hash for each thread, by its +object_id+.
    def threads = @threads ||= @profile.threads

    def main_thread = threads.each_value.find { |thread| thread[:is_main] }

    def stack(index) = stack_table.stack(index)

    # Yields each sample's stack and weight.
    def each_sample
      return enum_for(:each_sample) { total_samples } unless block_given?

      threads.each_value do |thread|
        thread[:samples].each_with_index { |index, at| yield stack(index), thread[:weights][at] }
      end
      self
    end

    def total_weights = @profile.total_weights

    def total_samples = @profile.total_samples

    def total_unique_samples = @profile.total_unique_samples

    # The bytes that survived, in retained mode, or that were allocated. Estimated, if objects were sampled.
    def total_bytes = meta[:mode] == :retained ? total_weights : by_class.each_value.sum { |total| total[:bytes] }

    # The same by class, largest first: <tt>{"String" => {objects:, bytes:}}</tt>.
    def by_class
      return @profile.by_class if meta[:mode] == :retained || meta[:allocation_interval]&.positive?

      raise Error, "this profile has no objects: use mode: :retained, or allocation_interval:"
    end

    def elapsed_seconds = (end_time - started_at) / 1e9

    # The profile for https://profiler.firefox.com, as JSON.
    def to_firefox(gzip: false) = @profile.firefox(meta[:user_metadata], gzip)
    alias to_gecko to_firefox

    # Writes to an IO, or to a path, gzipped if that ends in ".gz".
    def write(out:, format: nil)
      Destination.check_format(format)
      save(Destination.for(out))
    end

    def inspect
      format("#<%s %.3f seconds, %d threads, %d samples, %d unique>",
             self.class, elapsed_seconds, @thread_count, total_samples, total_unique_samples)
    end

    private

    attr_reader :failure

    def describe(options, facts)
      meta = %i[interval allocation_interval sampling out].to_h { |name| [name, options[name]] }
      meta[:sampling] = :safepoint if facts[:used_safepoints]
      meta.merge!(describe_heap_sample(options, facts[:scale])) if options.mode == :retained
      { mode: options.mode, **meta, gc: options[:gc] || false, user_metadata: options[:metadata].dup,
        **facts.slice(:started_at, :collected_samples, :dropped_samples) }
    end

    # Thinning halves the rate.
    def describe_heap_sample(options, scale)
      thinned = scale * options[:sample_rate] > 1.5
      { sample_rate: thinned ? 1 / scale : options[:sample_rate], thinned: }
    end

    def save(destination)
      destination.write(@profile, meta[:user_metadata])
      self
    rescue StandardError => e
      raise Error.new("can't write the profile to #{destination}: #{e.message}", result: self)
    end

    def summary = @profile.summary
  end
end
