# frozen_string_literal: true

require_relative "../baton"
require_relative "../roots"
require_relative "../window"

module VernierRs
  # The part of Collector that makes results. One reader has the baton at a time.
  class Collector
    # A Result of what is held now. Recording goes on.
    def snapshot = vouch_for(reading { @window ? recent : result_of(held) })

    # The same, and what it holds is then dropped. In retained mode, the objects stay tracked.
    def flush = vouch_for(reading { costed { result_of(take_all) } })

    private

    # The part of the window that is in a Range of #current_time.
    def recall(span) = vouch_for(reading { recent(span) })

    # Ends the collector, as a flusher's last flush.
    def flush_last = costed { stop }

    def reading
      while_running do
        raise Error, "this thread is already reading the collector" if being_read_here?

        exclusively { stoppable? ? yield : raise(Error, "this collector isn't running") }
      end
    end

    # The thread that had the baton at a fork isn't in the child.
    def exclusively(&) = inherited? ? yield : @baton.hold(&)

    def being_read_here? = @baton.mine?

    def held = read(@recorder, halt { @recorder.cut }, last: false)

    def recent(span = 0..)
      turn_window
      result_of(@window.join(span))
    end

    def take_all
      return held.tap { @recorder.shed || @hooks.forget_before(current_time) } if retained?
      return take_period.first unless @window

      turn_window
      @window.join.tap { @window.clear }
    end

    def turn_window = @window.add(*take_period)

    # A turn that fails leaves a gap, which every later reading reports.
    def keep_window
      reading { turn_window }
    rescue StandardError => e
      @window_failure ||= ["the window has a gap: #{e.message}", e] if stoppable?
    end

    # With nobody to drop the old samples, it must take no new ones.
    def give_window_up
      @window_failure = "the window's thread was killed, so recording was paused"
      pause
    end

    # Returns the profile and its end.
    def take_period
      earlier_table = StackTable.new
      earlier, time = halt { @recorder.split(stack_table, earlier_table) }
      profile = read(earlier, time, last: true, since: counters_start(time))
      @flushed_at = time
      @hooks.forget_before(counters_start(time))
      [profile, time]
    end

    # When the hooks' counters begin, in a reading that ends at +time+.
    def counters_start(time) = @window&.start_for(time) || @flushed_at

    # The Result of a stop at +time+.
    def read_last(time)
      profile = read(@recorder, time, last: true, since: counters_start(time))
      return result_of(profile, stack_table) unless @window && !inherited?

      @window.add(profile, time)
      result_of(@window.join).tap { @window.clear }
    end

    def read(recorder, time, last:, since: @flushed_at)
      context = { roots: Roots.describe(@app_root), schemas: @hooks.gather(:firefox_marker_schema),
                  counters: @hooks.gather(:firefox_counters), since: }
      recorder.read(time, last, context)
    end

    def result_of(profile, table = nil)
      Result.__send__(:recorded, profile, table, @options, @hooks.hooks)
    end

    def costed
      ids = [Process::CLOCK_MONOTONIC, Process::CLOCK_THREAD_CPUTIME_ID]
      clocks = -> { ids.map { Process.clock_gettime(_1) } }
      before = clocks.call
      yield.tap do |result|
        seconds, cpu_seconds = clocks.call.zip(before).map { |now, earlier| now - earlier }
        result.meta[:flush] = { seconds:, cpu_seconds: }
      end
    end

    # Returns the result, or raises with it if anything went wrong on the way.
    def vouch_for(result)
      failure = result.__send__(:failure)
      message, cause =
        failure ? "the profile is incomplete: #{failure}" : @hooks.failure || @window_failure
      message ? raise(Error.new(message, result:), cause:) : result
    end
  end
end
