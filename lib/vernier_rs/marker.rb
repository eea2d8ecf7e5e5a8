# frozen_string_literal: true

module VernierRs
  # A marker is <tt>[thread id, name, start, finish, phase, data]</tt>.
  module Marker
    # Which of a marker's two times mean something.
    module Phase
      INSTANT = 0
      INTERVAL = 1
      INTERVAL_START = 2
      INTERVAL_END = 3
    end

    # The profiler's own markers. Each has its constant's name, as a Symbol, in
    # <tt>data[:type]</tt>.
    module Type
      GVL_THREAD_STARTED = 0
      GVL_THREAD_EXITED = 1
      GC_START = 2
      GC_END_MARK = 3
      GC_END_SWEEP = 4
      GC_ENTER = 5
      GC_EXIT = 6
      GC_PAUSE = 7
      THREAD_RUNNING = 8
      THREAD_STALLED = 9
      THREAD_SUSPENDED = 10
      FIBER_SWITCH = 11
      FIBER_RUNNING = 12
      FIBERS_ALTERNATING = 13
      THREAD_SWITCHING = 14
    end
  end
end
