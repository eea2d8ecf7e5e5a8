# frozen_string_literal: true

require_relative "runtime/clock"
require_relative "runtime/job_fork"
require_relative "runtime/labels"
require_relative "runtime/trace_id"

module VernierRs
  # A request, a job or another unit of work, while it runs. The fibers and threads that it starts
  # inherit it with its labels, and lose both when it ends.
  #
  # The extension declares the members that a profile and a dump read, in request_record.rs. A
  # Struct's subclass can't add members, so those of Middleware::Exchange are here too. Only a
  # request that begins while a profile runs has a +meter+, and so reaches a file.
  class Request < Native.request_struct(:labels, :outer, :chain, :meter, :has_spread, :around_guest,
                                        :on_finish, :answered_in, :has_pattern, :masked, :mount,
                                        :pool)
    # A clock that is further out than this many seconds says nothing of a queue.
    LONGEST_QUEUE = 365 * 86_400

    # The requests that have a meter and haven't ended. An abandoned fiber's never do, so past this
    # many the oldest is forgotten.
    OPEN = {}.compare_by_identity
    MOST_OPEN = 10_000

    @query_counters = 0

    class << self
      # How many things call #count_query.
      attr_accessor :query_counters

      # Whether a dump may ask how long a request has run.
      attr_accessor :notes_start

      # The innermost request that the calling fiber is in, and that hasn't ended.
      def current = Fiber[Labels::KEY]&.at(3)&.innermost_open

      # Gives the running profiles a record of each open request, except +enclosing+ and those
      # around it.
      def note_unfinished(enclosing)
        OPEN.keys.each do |request| # rubocop:disable Style/HashEachMethods
          next OPEN.delete(request) unless request.thread&.alive?

          request.note_unfinished unless enclosing&.inside?(request)
        end
      end

      # Runs the block, on a pool's thread, for whoever had that chain of labels.
      def work_for(chain, &work)
        Labels.under(chain) { current ? current.as_guest(work) : work.call }
      end

      # Seconds since a Time, or a number of seconds since the epoch, or of its thousandths,
      # millionths or billionths.
      def queued_since(time)
        since = time.to_f
        return unless since.finite?

        since /= 1000 while since > 1e11
        seconds = Process.clock_gettime(Process::CLOCK_REALTIME) - since
        [seconds, 0].max if seconds.abs < LONGEST_QUEUE
      end
    end

    # The request empties +labels+ as it ends. +queued+ is in seconds.
    def initialize(name, labels, id = nil, queued = nil) # rubocop:disable Lint/MissingSuper
      self.name = name
      self.labels = labels
      self.id = id if id
      self.queued = queued if queued
      if (outer = Fiber[Labels::KEY])
        self.outer = outer
        self.parent = outer[3]&.innermost_open
      end
      self.chain = Labels.link(labels, outer, self)
    end

    def run
      start
      yield
    rescue Exception => e # rubocop:disable Lint/RescueException
      self.exception = e.class
      raise
    ensure
      finish
    end

    # From now until #finish, the calling fiber works for the request. Returns the meter, if any.
    def start
      JobFork.note(self, serves: env) unless parent
      self.thread = Thread.current
      self.began = Clock.nanoseconds if Request.notes_start
      return unless Labels.set(chain) && (self.meter = Native::Meter.start(parent&.meter))

      self.trace_id ||= TraceId.of(self)
      OPEN.shift if OPEN.size >= MOST_OPEN
      OPEN[self] = meter
    end

    # Runs the block as a part of the request, in any fiber.
    def within(&) = chain ? Labels.under(chain, &) : yield

    # Ends the request. Any fiber may call this, and only the first call counts.
    def finish
      return unless thread
      return release unless meter

      Native.masking do
        record
      ensure
        OPEN.delete(self)
        release if thread
      end
    end

    # Any thread may call this. The request may end meanwhile, and its members be emptied.
    def note_unfinished
      meter.note_unfinished(dup.tap(&:settle_so_far), Labels.merged(chain))
    rescue StandardError
      nil
    end

    # Fills in what is known of a request that hasn't ended.
    def settle_so_far = self.status = nil

    def rename(name)
      self.name = name
      labels[:request] = name if labels.key?(:request)
      relabel
    end

    def over? = thread.nil?

    def innermost_open = thread ? self : parent&.innermost_open

    def inside?(other) = equal?(other) || (!parent.nil? && parent.inside?(other))

    # A pool's thread does its work for the request through +around_guest+, which takes a block.
    def as_guest(work)
      return around_guest.call(&work) if around_guest

      parent ? parent.as_guest(work) : work.call
    end

    # The thread that gets the markers of the request's queries, whichever thread sent them. In a
    # profile that is sent to a client they stay with their own: a pool's thread that this request
    # started may be working for another.
    def query_track = (thread unless profiled_alone?)

    def profiled_alone? = !around_guest.nil? || (!parent.nil? && parent.profiled_alone?)

    def count_query
      self.queries = (queries || 0) + 1
      parent&.count_query
    end

    # Another thread that has the request's labels must be told when they end.
    def seen_on(other)
      self.has_spread = true unless other.equal?(thread)
      parent&.seen_on(other)
    end

    private

    # Tells a sampler that a label has changed, so that the earlier samples get the final labels.
    # A router runs inside a tracer's middleware, so the request's span is current by now.
    def relabel
      self.trace_id ||= TraceId.current if meter
      own = Fiber[Labels::KEY]
      has_spread ? Labels.report_all : Labels.set(own)
      meter&.note_renaming(own.equal?(chain))
    end

    def release
      self.thread = nil
      labels.clear
      Labels.set(outer) if Fiber[Labels::KEY].equal?(chain)
      self.chain = self.outer = self.around_guest = nil
      self.parent &&= parent.innermost_open
      Labels.report_all if has_spread
    end

    def record
      self.queries ||= 0 if Request.query_counters.positive?
      within { meter.finish(self) }
    end
  end
  private_constant :Request
end
