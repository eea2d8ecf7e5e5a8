# frozen_string_literal: true

require_relative "attaching"

module VernierRs
  module CLI
    # <tt>vernier-rs dump</tt>.
    class Dump < Attaching
      PURPOSE = "Show what each thread of a running process is doing, and who is in its way"
      SYNOPSIS = "dump [flags] PID"

      private

      def define_flags
        super
        flag("--full", "Every frame of every thread, with nothing folded")
        flag("--json", "Print JSON, in seconds and bytes")
      end

      def perform(operands)
        answers = ask(targets(operands), &:dump)
        show(Native.render_dumps(list(answers), terminal, settings[:json], settings[:full]))
        status
      end
    end
  end
end
