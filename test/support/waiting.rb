# frozen_string_literal: true

# Reads waits out of a result.
module Waiting
  def under?(row, label) = row[:stack].frames.any? { |frame| frame.label.end_with?(label) }

  def waits_under(result, label) = result.waits.select { |wait| under?(wait, label) }

  def seconds_of(rows) = rows.sum { |row| row[:seconds] }

  # The share of these waits in which a holder was under +label+.
  def held_share(waits, label)
    holders = waits.flat_map { |wait| wait[:holders] }.select { |holder| under?(holder, label) }
    seconds_of(holders) / seconds_of(waits)
  end

  # The waits under +label+ are of one kind, and as long as the program found them. What it spent
  # waking up, which a busy machine makes long, isn't a part of them.
  def assert_waited(result, label, kind, clock)
    waits = waits_under(result, label)
    waking = result.time_breakdown.values_at(:gvl_wait, :cpu_wait).sum
    assert_equal kind, waits.first&.fetch(:kind), "the kind of #{label}"
    assert_in_delta clock, seconds_of(waits), (0.05 * clock) + waking, "seconds in #{label}"
    waits
  end

  # Adds the block's duration to +clocks+.
  def clocked(clocks, &) = clocks << timed(&)

  def view(result, *flags)
    result.write(out: path("viewed.json"))
    succeeded(vernier_rs("view", "viewed.json", *flags)).out
  end

  def view_json(result, *flags) = JSON.parse(view(result, "--json", *flags))
end
