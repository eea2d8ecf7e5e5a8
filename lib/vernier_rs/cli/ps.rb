# frozen_string_literal: true

require_relative "attaching"

module VernierRs
  module CLI
    # <tt>vernier-rs ps</tt>.
    class Ps < Attaching
      PURPOSE = "List the running processes that listen"
      SYNOPSIS = "ps [flags] [PID]"

      private

      def define_flags
        super
        flag("--json", "Print JSON, in seconds and bytes")
      end

      def perform(operands)
        found = operands.empty? ? Client.all { note_failure(_1) } : targets(operands)
        if found.any? || settings[:json]
          show(Native.render_processes(list(found.map(&:answer)), terminal, settings[:json]))
        elsif status.zero?
          folder = Native.socket_folders.first
          CLI.complain("no process is listening in #{folder}: #{Client::HOW_TO_LISTEN}")
        end
        status
      end
    end
  end
end
