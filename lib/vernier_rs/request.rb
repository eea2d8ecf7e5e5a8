# frozen_string_literal: true

require_relative "runtime/clock"
require_relative "runtime/labels"

module VernierRs
  # A request, a job or another unit of work, while it runs. The fibers and threads that it starts
  # inherit it with its labels, and lose both when it ends.
  #
  # Only one that begins while a profile runs has a meter, and so a record.
  class Request
    # A clock that is further out than this many seconds says nothing of a queue.
    LONGEST_QUEUE = 365 * 86_400

    attr_accessor :id, :status, :exception
    attr_reader :name, :meter

    # Called around each piece of its work that a pool's thread does, with that as a block.
    attr_writer :around_guest

    class << self
      # Whether something calls #count_query.
      attr_accessor :counts_queries

      # Whether a dump may ask how long one has run. It reads the variables, in the extension.
      attr_accessor :notes_start

      # The innermost that the calling fiber is in, and that hasn't ended.
      def current = Fiber[Labels::KEY]&.at(3)&.innermost_open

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

    # It takes +labels+ for its own. +queued+ is in seconds.
    def initialize(name, labels, id = nil, queued = nil)
      @name = name
      @labels = labels
      @id = id
      @queued = queued
      @outer = Fiber[Labels::KEY]
      @parent = @outer&.at(3)&.innermost_open
      @chain = Labels.link(labels, @outer, self)
      @queries = 0
      @status = @exception = @meter = @thread = @has_spread = @around_guest = @began = nil
    end

    def run
      start
      yield
    rescue Exception => e # rubocop:disable Lint/RescueException
      @exception = e.class
      raise
    ensure
      finish
    end

    # From now until #finish, the calling fiber is a part of it. Returns its meter, if it has one.
    def start
      @thread = Thread.current
      @began = Clock.nanoseconds if Request.notes_start
      @meter = Native::Meter.start(@parent&.meter) if Labels.set(@chain)
    end

    # Runs the block as a part of it, in any fiber.
    def within(&) = @chain ? Labels.under(@chain, &) : yield

    # Any fiber may call it, and only the first call counts.
    def finish
      return if over?
      return release unless @meter

      Native.masking do
        record
      ensure
        release unless over?
      end
    end

    def over? = @thread.nil?

    def innermost_open = @thread ? self : @parent&.innermost_open

    def inside?(other) = equal?(other) || (!@parent.nil? && @parent.inside?(other))

    def as_guest(work)
      return @around_guest.call(&work) if @around_guest

      @parent ? @parent.as_guest(work) : work.call
    end

    def count_query
      @queries += 1
      @parent&.count_query
    end

    # Another thread has its labels, and must be told when they end.
    def seen_on(thread)
      @has_spread = true unless thread.equal?(@thread)
      @parent&.seen_on(thread)
    end

    private

    def release
      @thread = nil
      @labels.clear
      Labels.set(@outer) if Fiber[Labels::KEY].equal?(@chain)
      @chain = @outer = @around_guest = nil
      @parent = @parent&.innermost_open
      Labels.report_all if @has_spread
    end

    def record
      queries = @queries if Request.counts_queries
      facts = [@id, @status, @exception, @queued && (@queued * 1e9).round, queries]
      within { @meter.finish(name, facts) }
    end
  end
  private_constant :Request
end
