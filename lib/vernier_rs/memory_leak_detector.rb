# frozen_string_literal: true

require_relative "collector"

module VernierRs
  # Takes a retained profile from a thread of its own. It waits +idle_time+ seconds, tracks new
  # objects for +collect_time+, gives them +drain_time+ to be freed, and reports those that are
  # left.
  class MemoryLeakDetector
    def self.start_thread(...) = new(...).tap(&:start_thread)

    def initialize(collect_time:, idle_time: 0, drain_time: 0, **options)
      @times = { idle_time:, collect_time:, drain_time: }.each do |name, value|
        Check.number(name, value, 0.., "a number of seconds, 0 or more")
      end
      @collector = Collector.new(:retained, options)
      @thread = nil
    end

    def start_thread
      raise Error, "this detector has already been started; make a new one" if @thread

      @thread = BackgroundThread.new("leak detector") { detect }
    end

    # Waits for the Result. Nil before #start_thread.
    def result = @thread&.value

    private

    def detect
      sleep @times[:idle_time]
      @collector.start
      begin
        sleep @times[:collect_time]
        @collector.drain
        sleep @times[:drain_time]
      ensure
        result = @collector.stop
      end
      result
    end
  end
end
