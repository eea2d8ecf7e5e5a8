# frozen_string_literal: true

module VernierRs
  # What a report needs to know of where it is printed.
  module Terminal
    # Text that goes to a file or a pipe has no colour, and lines of any length unless COLUMNS is
    # set.
    def self.describe(io)
      is_tty = !io.closed? && io.tty?
      width = Integer(ENV.fetch("COLUMNS", ""), 10, exception: false)
      width = (Native.terminal_width(io.fileno) if is_tty) unless width&.between?(1, 100_000)
      colour = is_tty && ENV.fetch("NO_COLOR", "").empty? && ENV.fetch("TERM", nil) != "dumb"
      { width:, colour: }
    end
  end
  private_constant :Terminal
end
