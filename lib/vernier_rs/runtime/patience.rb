# frozen_string_literal: true

require_relative "clock"

module VernierRs
  # How long a sink's thread may wait for a server. There is no limit until its flusher begins to
  # stop. From then on the thread's waits share one limit, and time spent encoding doesn't count.
  class Patience
    KEY = :vernier_rs_patience
    # The limit in seconds. An exit's flushers wait side by side, so the exit waits under 1 s.
    AT_STOP = 0.75
    # In a short-lived fork, a connection gets this long, or twice what the last one took.
    IN_SHORT_FORK = 0.1
    # A fork that is younger than this many seconds is short-lived. A server may make one per job.
    SHORT_LIFE = 10
    # The seconds between two looks at a wait, without a limit and with one.
    STEP = 0.05
    LIMITED_STEP = 0.005
    # On a busy machine a look comes late, and a short-lived fork counts only this much of that.
    LONGEST_SHORT_STEP = 0.02

    @counts_from = 0

    class << self
      attr_reader :counts_from

      def current = Thread.current.thread_variable_get(KEY) || new

      # Stops the clock while a last period is read, since a collection there may keep the GVL from
      # every sink.
      def uncounted
        @counts_from = Float::INFINITY
        yield
      ensure
        @counts_from = Clock.seconds
      end
    end

    def initialize
      @limited_since = nil
      @spent = 0
      @has_run_out = false
    end

    def make_current = Thread.current.thread_variable_set(KEY, self)

    def limit = @limited_since = Clock.seconds

    def lift_limit = @limited_since = nil

    def run_out? = !@limited_since.nil? && @has_run_out

    # Whether the limit is that of a short-lived fork.
    def short? = !@limited_since.nil? && (Native.seconds_since_fork || SHORT_LIFE) < SHORT_LIFE

    # Whether a wait of that many seconds is within the limit.
    def allows?(seconds) = seconds < left(0)

    # Yields a few milliseconds to wait for, again and again. True once the block is, and false if
    # the patience runs out first. +usual+ is how long a connection takes.
    def wait(usual: 0)
      @has_run_out = false
      until @has_run_out
        began = Clock.seconds
        is_done = yield(@limited_since ? LIMITED_STEP : STEP)
        count_from(began) if @limited_since
        return true if is_done

        @has_run_out = left(usual) <= 0
      end
      false
    end

    # Call when the server has answered.
    def renew
      @spent = 0 unless @limited_since
    end

    private

    def count_from(began)
      waited = Clock.seconds - [began, @limited_since, Patience.counts_from].max
      @spent += waited.clamp(0, short? ? LONGEST_SHORT_STEP : AT_STOP)
    end

    def left(usual)
      return Float::INFINITY unless @limited_since

      (short? ? (2 * usual).clamp(IN_SHORT_FORK, AT_STOP) : AT_STOP) - @spent
    end
  end
  private_constant :Patience
end
