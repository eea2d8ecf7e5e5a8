# frozen_string_literal: true

require_relative "../client"
require_relative "../runtime/clock"

module VernierRs
  module Client
    # The last few seconds of one process, for +top+. It attaches again if it is cut off, as it is
    # after Ctrl-Z, or while the process is stuck.
    class Feed
      # Seconds of profile, and the least between two dumps that need a request of their own.
      LENGTH = 5
      DUMP_INTERVAL = 3

      # Why it isn't recording, if it isn't.
      attr_reader :problem

      def initialize(target, refresh:, interval:)
        @target = target
        @refresh = refresh
        @answer = target.answer
        @periods = []
        @problem = @answered_at = nil
        recording = { flush_interval: refresh, with_dumps: true, options: { interval: } }
        @thread = Thread.new { sleep(1) while record(recording) }
      end

      def ready? = @periods.any? || !@problem.nil? || ended?

      def ended? = !@thread.alive?

      def close = @thread.kill.join

      # The last one stays for a while, since busy threads can hold up the next.
      def periods
        ages = @periods.map { |time, result| [Clock.seconds - time, result] }
        recent = ages.select { |age, _| age < [LENGTH, @refresh].max }
        (recent.any? ? recent : ages.last(1).select { |age, _| age < 3 * LENGTH }).map(&:last)
      end

      # Its latest dump. A stuck process sends none by itself.
      def answer
        is_fresh = @answered_at && Clock.seconds - @answered_at < @refresh + DUMP_INTERVAL
        is_fresh ? @answer : note_answer(@target.dump)
      rescue Error
        @answer
      end

      private

      # False once the process has ended.
      def record(recording)
        @target.attach(:record, recording) do |attachment|
          attachment.each_reply { |kind, bytes| take(attachment, kind, bytes) }
        end
        true
      rescue Attachment::Stale
        false
      rescue Error => e
        @problem = e.message
      end

      def take(attachment, kind, bytes)
        case kind
        when "started" then @problem = nil
        when "warning" then @problem = "process #{@target.pid}: #{bytes}"
        when "dump" then note_answer(@target.answer(attachment.process, bytes))
        when "profile"
          kept = @periods.last((LENGTH / @refresh).ceil)
          @periods = [*kept, [Clock.seconds, Native.parse(bytes, Source::LIMIT, nil)]]
        end
      end

      def note_answer(answer)
        @answered_at = Clock.seconds
        @answer = answer
      end
    end
  end
end
