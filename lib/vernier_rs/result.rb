# frozen_string_literal: true

require_relative "result/explaining"
require_relative "result/reading"
require_relative "result/writing"

module VernierRs
  # A finished profile. Its data stays in Rust until #threads is first read.
  class Result
    SETTINGS = %i[allocation_interval sampling gc sample_rate thinned window flush].freeze
    UNSET = { allocation_interval: nil, sampling: nil, out: nil, gc: false }.freeze
    COUNTS = %i[started_at collected_samples dropped_samples].freeze
    private_constant :SETTINGS, :UNSET, :COUNTS
    private_class_method :new

    # The options and counts. <tt>meta[:user_metadata]</tt> may be changed before writing.
    attr_reader :meta

    attr_reader :hooks, :pid

    # Nanoseconds since the Unix epoch.
    attr_reader :started_at, :end_time

    # +settings+ has the collector's options that the profile itself doesn't hold.
    def initialize(profile, user_metadata, settings, stack_table: nil, hooks: [])
      @profile = profile
      @stack_table = stack_table
      @hooks = hooks
      facts = profile.facts
      @pid, @started_at, @thread_count, @failure =
        facts.values_at(:pid, :unix_started_at, :thread_count, :failure)
      @end_time = @started_at + facts[:duration]
      @meta = facts.slice(:mode, :interval)
                   .merge(UNSET, settings, { user_metadata: }, facts.slice(*COUNTS))
    end

    def stack_table = @stack_table ||= @profile.stack_table
    alias _stack_table stack_table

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

    # The bytes that survived, in retained mode, or that were allocated. Estimated, if objects were
    # sampled.
    def total_bytes
      meta[:mode] == :retained ? total_weights : by_class.each_value.sum { |total| total[:bytes] }
    end

    # The same by class, largest first: <tt>{"String" => {objects:, bytes:}}</tt>.
    def by_class
      return @profile.by_class if meta[:mode] == :retained ||
                                  meta[:allocation_interval]&.positive? || @profile.objects?

      raise Error, "this profile has no objects: use mode: :retained, or allocation_interval:"
    end

    def elapsed_seconds = (end_time - started_at) / 1e9

    def inspect
      format("#<%s %.3f seconds, %d threads, %d samples, %d unique>",
             self.class, elapsed_seconds, @thread_count, total_samples, total_unique_samples)
    end

    private

    attr_reader :profile, :failure

    # Frees the data of a result that nobody will read again.
    def release = @profile.release

    # What a file keeps beside the profile.
    def annotations = { metadata: meta[:user_metadata], options: meta.slice(*SETTINGS) }
  end
end
