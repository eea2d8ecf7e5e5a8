# frozen_string_literal: true

require_relative "../check"
require_relative "background_thread"
require_relative "stderr"

module VernierRs
  # Where background work says what went wrong: a logger, or else standard error. It never raises.
  class Log
    MAX_WRITERS = 8

    def initialize(logger)
      is_valid = logger.nil? || logger.respond_to?(:warn)
      Check.refuse(:logger, logger, "something with a warn method") unless is_valid
      @logger = logger
      @writers = []
    end

    # A logger may block, or need a lock that a trap can't take, so another thread does the writing.
    def warn(message)
      line = "vernier_rs: #{Native.printable(message)}"
      @writers = @writers.select(&:alive?)
      return if @writers.size >= MAX_WRITERS

      writer = BackgroundThread.quiet("log") { @logger ? @logger.warn(line) : Stderr.puts(line) }
      @writers << writer
      writer.join(1)
      nil
    rescue ThreadError
      nil
    end

    # Runs the block, which may be the program's own. If that fails it logs, and returns false.
    # On the program's thread, a trap's exit or interrupt isn't ours to stop.
    # As in Native.masking, a +yield+ would have YJIT compile code that seldom runs.
    def attempt(what, &block)
      block.call
      true
    rescue *(BackgroundThread.current? ? [Exception] : [StandardError, NoMemoryError]) => e
      warn("#{what}: #{e.message}#{" (#{e.class})" unless e.is_a?(Error)}")
      false
    end
  end
  private_constant :Log
end
