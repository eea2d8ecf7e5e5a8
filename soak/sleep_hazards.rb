# frozen_string_literal: true

require_relative "../test/support/libc"

# Blocking calls that neither a signal nor a dump may disturb. A part of Hazards.
module SleepHazards
  private

  def wait_in_c
    20.times do
      raise "a sleep without the GVL was interrupted" unless Libc.usleep(100, gvl: false).zero?
    end
  end

  def sleep_with_gvl
    is_safe = @menu.include?(:wait_in_c) && @intervals.min >= 5000 &&
              Hazards::CAPABILITIES[:cpu_timers]
    20.times do
      outcome = nested(@random.rand(50)) { Libc.usleep(@random.rand(200), gvl: true) }
      raise "a sleep with the GVL was interrupted" if is_safe && !outcome.zero?
    end
  end

  def read_with_timeout
    IO.pipe do |reader, _|
      reader.timeout = 0.005
      reader.read(1)
    rescue IO::TimeoutError
      nil
    end
  end
end
