# frozen_string_literal: true

require_relative "../runtime/job_fork"

module VernierRs
  class Flusher
    # Takes the periods of a child that was forked for a job to its parent, whose next period then
    # has them. If the parent can't take a period, the child passes it to its own sinks.
    class ForkMail
      # The bytes for the periods that come between two forks or flushes. One job's has a few kB.
      ROOM = 8 << 20
      # A letter's first byte says whether its period is all of its fork's life.
      WHOLE = "\1".b.freeze
      PART = "\0".b.freeze

      def initialize(log)
        @log = log
        @letters = []
        @bytes = 0
        @from_children = @to_parent = nil
      end

      # Only a process that forks gets a mailbox. No other thread can run within the <tt>||=</tt>.
      # Once a period has as much as the mailbox holds, that fills, and forks use their own sinks.
      def before_fork
        return if @from_children && @bytes > ROOM

        fresh = Native::Mailbox.open(ROOM) unless @from_children
        collect(@from_children ||= fresh, closes: false)
      rescue SystemCallError, Error, NoMemoryError
        nil
      end

      def after_fork
        @to_parent = @from_children
        @from_children = nil
        @letters = []
        @bytes = 0
        Request.current&.then { |job| JobFork.note(job, serves: false) }
      end

      # Whether this is a job's fork, whose parent is there to take its periods.
      def parent_waiting? = JobFork.current? && @to_parent&.post("")

      # Whether the parent has the period now. +is_whole+ says that the fork has no other.
      def sent?(result, is_whole:)
        is_sent = false
        parent_waiting? && @log.attempt("a period couldn't go to the parent") do
          is_sent = @to_parent.post((is_whole ? WHOLE : PART) + result.to_firefox(gzip: true))
        end
        is_sent
      end

      # A period with those that the children have sent. After the last, the children keep theirs.
      def add_to(result, is_last:)
        mailbox = @from_children or return result

        @from_children = nil if is_last
        @log.attempt("the periods of forked jobs are lost") do
          collect(mailbox, closes: is_last)
          @bytes = 0
          result = merged(result, @letters.slice!(0..)) if @letters.any?
        end
        result
      end

      private

      def collect(mailbox, closes:)
        Native.masking do
          letters = mailbox.take(closes).reject(&:empty?)
          @letters.concat(letters)
          @bytes += letters.sum(&:bytesize)
          JobFork.expect_more if letters.any? { |letter| letter.start_with?(WHOLE) }
        end
      end

      def merged(own, letters)
        Native.with_job_forks(own, letters, [*own.__send__(:annotations), own.hooks])
              .tap { Native.release(own) }
      end
    end
    private_constant :ForkMail
  end
end
