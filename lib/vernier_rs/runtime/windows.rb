# frozen_string_literal: true

require_relative "clock"

module VernierRs
  # The collectors that keep a window, for <tt>vernier-rs record --fetch</tt>.
  module Windows
    @started = ObjectSpace::WeakMap.new

    class << self
      # Whether the process listens, so that a window may be asked for.
      attr_accessor :fetchable

      def add(collector)
        @started[collector] = Clock.nanoseconds
      end

      def newest = @started.keys.select { _1.state in :running | :paused }.max_by { @started[_1] }
    end
  end
  private_constant :Windows
end
