# frozen_string_literal: true

require_relative "../terminal"

module VernierRs
  module CLI
    # A line on standard error that says what is taking so long. It shows only on a terminal.
    class Progress
      DELAY = 0.3
      CLEAR = "\r\e[K"

      # Returns the block's value, with the line cleared.
      def self.show
        progress = new
        yield progress
      ensure
        progress&.finish
      end

      def initialize
        @text = @query = nil
        @done = Queue.new
        @drawer = Thread.new { draw } if $stderr.tty? && ENV.fetch("TERM", nil) != "dumb"
      end

      def step(text)
        @text = Native.printable(text)
        @query = nil
      end

      # Shows the query's own steps, until the next #step.
      def follow(query)
        @query = query
      end

      # Prints a line that stays.
      def say(message)
        $stderr.print(CLEAR) if @drawer
        CLI.complain(message)
      end

      def finish
        @done.close
        @drawer&.join
      end

      private

      def draw
        started = clock
        is_drawn = false
        until @done.pop(timeout: is_drawn ? 0.1 : DELAY) || @done.closed?
          line = [format("%.1f s", clock - started), @query&.step || @text].compact.join("  ")
          $stderr.print(CLEAR, line[0, (Terminal.describe($stderr)[:width] || 80) - 1])
          is_drawn = true
        end
        $stderr.print(CLEAR) if is_drawn
      end

      def clock = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
