# frozen_string_literal: true

require_relative "check"
require_relative "storage/destination"
require_relative "storage/source"

module VernierRs
  # A finished profile. The extension defines the class, its totals and #findings, and keeps the
  # data until #threads is first read.
  class Result
    # The part of #meta that a file keeps, beside the user's metadata.
    SETTINGS = %i[allocation_interval sampling gc sample_rate sample_bytes duty_cycle thinned
                  window flush release].freeze
    UNSET = { allocation_interval: nil, sampling: nil, out: nil, gc: false }.freeze
    COUNTS = %i[started_at collected_samples dropped_samples].freeze
    OF_MEMORY = %i[heap retained malloc].freeze
    private_constant :SETTINGS, :UNSET, :COUNTS, :OF_MEMORY
    private_class_method :new

    class << self
      # Reads a path or an IO, in any format that docs/formats.md lists. +max_bytes+ is the most
      # that it may unpack to, and +sample_type+ picks one of a pprof file's.
      def load(source, max_bytes: Source::LIMIT, sample_type: nil)
        Source.read(source, max_bytes) { Native.parse(_1, max_bytes, sample_type&.to_s&.scrub) }
      end

      # One Result of them all. They must have the same mode.
      def merge(results)
        list = results.is_a?(Enumerable) ? results.to_a : []
        unless list.any? && list.all?(self)
          Check.refuse(:results, results, "a list of one or more Results")
        end

        Native.merge(list, merge_annotations(list.map { _1.__send__(:annotations) }))
      end

      private

      # For the extension too. Of several profiles' metadata and settings: all of the former, and
      # as much of the latter as they share.
      def merge_annotations(pairs)
        metadata, settings = pairs.transpose.map { |all| all.map { Hash.try_convert(_1).to_h } }
        [metadata.reduce(:merge), settings.map(&:to_a).reduce(:&).to_h]
      end
    end

    # The options and counts. <tt>meta[:user_metadata]</tt> may be changed before writing.
    attr_reader :meta

    attr_reader :hooks, :pid

    # Nanoseconds since the Unix epoch.
    attr_reader :started_at, :end_time

    # The extension calls this. The metadata and the settings may be a file's, and so anything.
    def initialize((metadata, settings, hooks, stack_table))
      @hooks = hooks || []
      @stack_table = stack_table
      known = facts
      @pid, @started_at, @thread_count = known.values_at(:pid, :unix_started_at, :thread_count)
      @end_time = @started_at + known[:duration]
      user_metadata = Hash.try_convert(metadata).dup || {}
      @meta = known.slice(:mode, :interval)
                   .merge(UNSET, valid_settings(settings), { user_metadata: }, known.slice(*COUNTS))
    end

    def stack_table = @stack_table ||= new_stack_table
    alias _stack_table stack_table

    # A Hash for each thread, by its +object_id+.
    def threads = @threads ||= thread_table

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

    # The bytes that are alive, in a profile of memory, or that were allocated. Estimated, if
    # objects were sampled.
    def total_bytes
      of_memory? ? total_weights : by_class.each_value.sum { |total| total[:bytes] }
    end

    # The same by class, largest first: <tt>{"String" => {objects:, bytes:}}</tt>.
    def by_class
      has_objects = of_memory? || meta[:allocation_interval]&.positive? || objects?
      return class_totals if has_objects

      raise Error, "this profile has no objects: use mode: :retained, or allocation_interval:"
    end

    # The places in a heap snapshot where memory gathers, largest first, and none inside another:
    # <tt>{path:, bytes:, objects:, classes:}</tt>, and beside a retained collector, +allocated_at+.
    def holders
      need_mode("holders", %i[heap])
      heap_holders
    end

    # RSS in bytes, and its parts, which add up to it.
    def memory
      need_mode("memory", OF_MEMORY)
      memory_account or raise Error, "this profile has no account of RSS"
    end

    # How much of RSS other processes map too, in bytes. Only +pss+ adds up over processes.
    def sharing
      need_mode("sharing", OF_MEMORY)
      shared_memory or raise Error, "this profile doesn't say what its process shared"
    end

    def elapsed_seconds = (end_time - started_at) / 1e9

    # Seconds running, in GC, computing without the GVL, waiting for the GVL, blocked, and with the
    # GVL but no CPU. +thread+ is a Thread, its object_id or its name. Without one, they are summed
    # over all.
    def time_breakdown(thread: nil)
      need_mode("time_breakdown", %i[wall cpu])
      breakdown(thread_ids(thread))
    end

    # Who held the GVL while these threads waited for it, largest first. The stack and the thread
    # are nil for a hand-over, and for a holder that wasn't recorded.
    def gvl_blame
      need_mode("gvl_blame", %i[wall])
      gvl_holders.each { |row| row[:stack] &&= stack(row[:stack]) }
    end

    # Each place where a thread or a fiber waited and wasn't idle, largest first: its kind, stack,
    # labels and seconds, and what the holders of its lock or pool were doing meanwhile.
    def waits
      need_mode("waits", %i[wall])
      wait_rows.each { |wait| [wait, *wait[:holders]].each { _1[:stack] = stack(_1[:stack]) } }
    end

    # The requests and jobs that ended in the profile, in the order that they began.
    def requests
      request_rows.each { |row| row[:started_at] = Time.at(0, row[:started_at], :nanosecond) }
    end

    # The part of the profile that is on that thread, has all of those labels, is of the request,
    # trace or span with that id, and is between those Times.
    def select(thread: nil, labels: nil, request: nil, from: nil, to: nil)
      wanted = Check.table(:labels, labels || {}).map { |name, value| [name.to_s, value&.to_s] }
      ends = [nanoseconds(:from, from), nanoseconds(:to, to)]
      part = ends.any? ? Native.between(self, *ends) : self
      part = Native.one_request(part, request) if request
      Native.filter(part, { thread_ids: thread_ids(thread), label: wanted })
    end

    # Writes to a path or an IO. Without +format+, a path's extension decides, and an IO gets
    # "firefox". A path that ends in ".gz" is gzipped.
    def write(out:, format: nil)
      Destination.for(out, format).save(self)
      self
    end

    # The profile for https://profiler.firefox.com, as JSON.
    def to_firefox(gzip: false) = Native.render(self, "firefox", gzip)
    alias to_gecko to_firefox

    # For Chrome's DevTools and speedscope.
    def to_cpuprofile = Native.render(self, "cpuprofile", false)

    # Gzipped, as pprof always is.
    def to_pprof = Native.render(self, "pprof", true)

    def to_collapsed = Native.render(self, "collapsed", false)

    def to_html = Native.render(self, "html", false)

    def to_markdown(top_n: 20, lines_per_file: 5)
      markdown(Check.count(:top_n, top_n, 0..1_000_000, "rows"),
               Check.count(:lines_per_file, lines_per_file, 0..1_000_000, "lines"))
    end

    def inspect
      format("#<%s %.3f seconds, %d threads, %d samples, %d unique>",
             self.class, elapsed_seconds, @thread_count, total_samples, total_unique_samples)
    end

    private

    # For the extension: what a file keeps beside the profile.
    def annotations = [meta[:user_metadata], meta.slice(*SETTINGS)]

    # For the extension: what a Result of a part of this one is made with.
    def arguments_for_part = [*annotations, [], stack_table]

    def of_memory? = OF_MEMORY.include?(meta[:mode])

    def valid_settings(given)
      settings = Hash.try_convert(given).to_h.slice(*SETTINGS)
      settings.delete(:allocation_interval) unless settings[:allocation_interval].is_a?(Integer)
      settings
    end

    def need_mode(method, modes)
      return if modes.include?(meta[:mode])

      raise Error,
            "#{method} needs a profile in #{modes.join(" or ")} mode (this one is #{meta[:mode]})"
    end

    def nanoseconds(name, time)
      return unless time

      Check.refuse(name, time, "a Time") unless time.is_a?(Time)
      (time.to_r * 1_000_000_000).round.clamp(0, 2**63)
    end

    def thread_ids(thread)
      return if thread.nil?

      key = thread.is_a?(Thread) ? thread.object_id : thread
      found = thread_names.select { |id_and_name| id_and_name.include?(key) }.map(&:first)
      return found if found.any?

      Check.refuse(:thread, thread, "a Thread of this profile, its object_id or its name")
    end
  end
end
