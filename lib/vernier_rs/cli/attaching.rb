# frozen_string_literal: true

require_relative "../terminal"
require_relative "command"

module VernierRs
  module CLI
    # A subcommand that asks a running process. If some of a family fail, it goes on with the rest,
    # and its status is 1.
    class Attaching < Command
      def call(arguments)
        require_relative "../client"
        @failures = []
        super
      rescue Interrupt
        130
      end

      private

      def define_flags
        flag("--children", "Its listening descendants too, such as a master's workers")
      end

      def targets(operands)
        raise Misuse, "give one process id; `vernier-rs ps` lists them" unless operands.one?

        pid = pid_in(operands.first)
        settings[:children] ? Client.family(pid) { note_failure(_1) } : [Client.find(pid)]
      end

      def pid_in(text)
        text.match?(/\A[1-9]\d{0,8}\z/) ? text.to_i : Check.refuse("PID", text, "a process id")
      end

      # What the block gives for each target, all asked at once. It raises only if all fail.
      def ask(targets, &question)
        failures = []
        answers = Client.in_parallel(targets, question) { failures << _1 }
        fatal = failures.pop if answers.empty?
        failures.each { note_failure(_1) }
        fatal ? raise(fatal) : answers
      end

      def note_failure(error)
        @failures << error
        CLI.complain(error.message)
      end

      def status = @failures.empty? ? 0 : 1

      def list(answers) = "[#{answers.join(",")}]"

      def terminal = Terminal.describe($stdout)
    end
  end
end
