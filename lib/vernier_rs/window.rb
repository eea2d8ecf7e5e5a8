# frozen_string_literal: true

require_relative "background"

module VernierRs
  # The last periods of a collector with +window+. Each has its own stacks, so dropping it frees
  # them too.
  class Window
    PERIODS = 4
    Period = Struct.new(:profile, :ended_at)

    def initialize(seconds)
      @seconds = seconds
      @periods = []
      @clockwork = nil
    end

    # The block ends a period.
    def start(if_killed, &)
      @clockwork = Background::Clockwork.new("window", @seconds / PERIODS, if_killed:, &)
    end

    def stop(wait:) = @clockwork&.stop(wait:)

    # When the window that ends at +time+ begins.
    def start_for(time) = [time - (@seconds * 1e9).round, 0].max

    def add(profile, ended_at)
      @periods << Period.new(profile, ended_at)
      @periods.shift.profile.release while @periods.first.ended_at < start_for(ended_at)
    end

    # One profile of a Range of time, as far as it is in the window. The last period has the
    # counters.
    def join(span = 0..)
      raise Error, "this collector isn't running" if @periods.empty?

      now = @periods.last.ended_at
      from = [span.begin, start_for(now)].max
      wanted = @periods.select { |period| period.ended_at > from || period.equal?(@periods.last) }
      Native::Profile.join(wanted.map(&:profile), from, span.end || now)
    end

    def clear = @periods.slice!(0..).each { |period| period.profile.release }
  end
  private_constant :Window
end
