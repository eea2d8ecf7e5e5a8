# frozen_string_literal: true

require_relative "../check"
require_relative "../marker"

module VernierRs
  # The part of Collector that takes the program's own markers.
  class Collector
    # The clock of samples and markers: monotonic nanoseconds.
    def current_time = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

    # Adds a marker to the timeline of the thread with that +object_id+. The data is copied.
    def add_marker(name:, start:, finish:, thread: Threads.current_id,
                   phase: Marker::Phase::INTERVAL, data: nil)
      whole = 0...(2**63)
      thread = Check.number(:thread, thread, whole, "a Thread's object_id", &:to_i)
      start = Check.number(:start, start, whole, "a time from current_time", &:to_i)
      finish &&= Check.number(:finish, finish, whole, "a time from current_time, or nil", &:to_i)
      phase = Check.number(:phase, phase, 0..Marker::Phase::INTERVAL_END,
                           "a constant of Marker::Phase", &:to_i)
      @recorder.add_marker(thread, name, start, finish, phase, data) if takes_marker_for?(thread)
    end

    # Marks the time that the block takes, even if it raises, and returns its value.
    def record_interval(category, name = category)
      start = current_time
      begin
        yield
      ensure
        data = { type: "UserTiming", entryType: "measure", name: }
        add_marker(name: category, start:, finish: current_time, data:)
      end
    end

    private

    def takes_marker_for?(thread)
      @result.nil? && !inherited? && (@family.nil? || @family.concerned?(thread))
    end
  end
end
