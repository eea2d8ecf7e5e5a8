# frozen_string_literal: true

require_relative "version"
require_relative "cli/run"

module VernierRs
  # The +vernier-rs+ command.
  module CLI
    USAGE = <<~TEXT
      Usage: vernier-rs run [flags] -- COMMAND [ARGUMENTS]

      Commands:
          run    Profile a Ruby program, write the profile, and print its hottest methods

      `vernier-rs run --help` lists the flags.
    TEXT

    # Returns the exit status.
    def self.call(arguments)
      case arguments.first
      when "run" then return Run.new.call(arguments.drop(1))
      when "-v", "--version" then puts VERSION
      when "-h", "--help", "help" then puts USAGE
      else return complain(arguments.empty? ? "no command given" : "unknown command #{arguments.first.inspect}", USAGE)
      end
      0
    end

    def self.complain(message, help = nil, status: 2)
      warn "vernier-rs: #{message}", *(["", help] if help)
      status
    end
  end
  private_constant :CLI
end
