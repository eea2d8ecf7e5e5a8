# frozen_string_literal: true

require_relative "background"
require_relative "check"

module VernierRs
  # Where background work says what went wrong: a logger, or else standard error. It never raises.
  class Log
    MOST_UNDER_WAY = 8

    def initialize(logger)
      unless logger.nil? || logger.respond_to?(:warn)
        Check.refuse(:logger, logger, "something with a warn method")
      end
      @logger = logger
      @writers = []
    end

    # A logger may block, or need a lock that a trap can't take, so a thread of its own does the
    # writing.
    def warn(message)
      line = "vernier_rs: #{Native::Profile.printable(message)}"
      return if (@writers = @writers.select(&:alive?)).size >= MOST_UNDER_WAY

      writer = Background.thread("log") do
        @logger ? @logger.warn(line) : $stderr.write("#{line}\n")
      end
      @writers << writer
      writer.join(1)
      nil
    rescue ThreadError
      nil
    end

    # Runs the block, which may be the program's own. If that fails it logs, and returns false.
    # On the program's thread, a trap's exit or interrupt isn't ours to stop.
    def attempt(what)
      yield
      true
    rescue Background.current? ? Exception : StandardError => e
      warn("#{what}: #{e.message}#{" (#{e.class})" unless e.is_a?(Error)}") || false
    end
  end
  private_constant :Log
end
