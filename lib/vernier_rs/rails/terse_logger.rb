# frozen_string_literal: true

require_relative "../runtime/clock"
require_relative "../runtime/stderr"

module VernierRs
  # Passes lines to the application's logger, or without one to standard error. A failure that
  # comes back with every period, as on a full disk, is passed on once an hour.
  class TerseLogger
    QUIET_SECONDS = 3600
    # Each sink begins its line in its own way, so a line that names a setting is known by its end.
    CAUSE = /config\.vernier_rs\..*/

    def initialize(logger)
      @logger = logger
      @said_at = {}
    end

    def warn(line)
      now = Clock.seconds
      cause = line[CAUSE] || line
      return if @said_at.fetch(cause, -QUIET_SECONDS) + QUIET_SECONDS > now

      @said_at = @said_at.select { |_, time| time + QUIET_SECONDS > now }.merge(cause => now)
      @logger ? @logger.warn(line) : Stderr.puts(line)
    end
  end
  private_constant :TerseLogger
end
