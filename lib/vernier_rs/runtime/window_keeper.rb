# frozen_string_literal: true

require_relative "clock"
require_relative "periodic_timer"
require_relative "stderr"

module VernierRs
  # Ends the periods of a collector's window on time, and tells of those that fail.
  class WindowKeeper
    # A window is kept as this many periods, and the one that is being recorded.
    PERIODS = 4

    # The block ends a period, and returns why that period is incomplete, if it is.
    def initialize(seconds, &)
      @seconds = seconds
      @gap = @gap_leaves_at = nil
      @is_failing = false
      @timer = PeriodicTimer.new("window", seconds / PERIODS) { log(advance(&)) }
    end

    def stop = @timer.stop

    # The message and the exception of a period that was lost, until it has left the window.
    def gap = (@gap if @gap && Clock.seconds < @gap_leaves_at)

    def forget_gap = @gap = nil

    private

    def advance
      yield
    rescue StandardError, NoMemoryError => e
      @gap_leaves_at = Clock.seconds + @seconds
      @gap = ["the window has a gap: #{e.message}", e]
      e.message
    end

    # Of several periods in a row that fail, only the first is logged.
    def log(failure)
      Stderr.warn("the window is incomplete: #{failure}") if failure && !@is_failing
      @is_failing = !failure.nil?
    end
  end
  private_constant :WindowKeeper
end
