# frozen_string_literal: true

require "test_helper"
require "vernier_rs/autorun/settings"

# Times, sizes and names, as people type them.
class TypingTest < ProfilerTest
  Settings = VernierRs.const_get(:Autorun)::Settings
  BERLIN = { "TZ" => "CET-1CEST,M3.5.0,M10.5.0/3" }.freeze

  def test_each_form_of_a_time
    # From 00:00 to 02:00 UTC, on the night when Berlin's clocks show 02:30 twice.
    write_profile(Time.utc(2026, 10, 25), 7200)
    { "02:30:00.000 CEST" => ["2026-10-25 02:30:00 CEST", "2026-10-25T00:30Z", "20261025T003000Z",
                              "00:30 utc", "2:30 CEST", "02:30+02", "+30m", "-1h30m", "1792888200"],
      "02:30:00.000 CET" => ["2026-10-25 02:30 CET", "2026-10-25t03:30:00+0200", "-1800s"],
      "01:59:10.500 CEST" => ["1:59:10.5", "2026-10-25 01:59:10,5"],
      "01:59:10.000 CEST" => %w[20261025-015910 2026-10-25-01-59-10],
      "00:00:00.000 CEST" => %w[2026-10-25] }.each do |expected, texts|
      texts.each do |text|
        outcome = succeeded(vernier_rs("view", "p.json", "--from", text, env: BERLIN))

        assert_equal "vernier-rs: reading from 2026-10-25 #{expected}\n", outcome.err, text
      end
    end
  end

  def test_a_time_that_is_impossible_or_ambiguous_is_refused
    write_profile(Time.utc(2026, 10, 25), 60)
    { "2026-02-30 10:00" => "a time such as", "10:61" => "a time such as", "-5" => "a time such as",
      "10:42 CST" => "+01:00 in place of CST", "+1h" => "nothing is in that" }.each do |text, cause|
      assert_includes vernier_rs("view", "p.json", "--from", text, env: BERLIN).err, cause
    end
  end

  def test_durations_have_units_and_bare_numbers_keep_their_meaning
    { "250" => 250, "500us" => 500, "500µs" => 500, "1.5 ms" => 1500, "1S" => 1_000_000 }
      .each { |text, value| assert_equal value, settings(interval: text).options[:interval] }
    { "2" => 2, "1e1" => 10, "50ms" => 0.05, "1m30s" => 90, "2 min" => 120 }.each do |text, value|
      assert_equal value, settings(window: text).options[:window]
      assert_equal value, settings(flush_interval: text).flush_interval
    end
    ["1 mile", "ms", "-1s", "1s 5", "\xff"].each do |text|
      assert_raises(ArgumentError, text) { settings(window: text) }
    end
  end

  def test_the_commands_own_flags_have_units
    File.write(path("p.collapsed"), "a 1\n" * 256)

    succeeded(vernier_rs("view", "p.collapsed", "--max-bytes", "1KiB"))
    assert_includes vernier_rs("view", "p.collapsed", "--max-bytes", "1kB").err, "of 1000 bytes"
    assert_includes vernier_rs(*%w[top --refresh 500ms --interval 5ms]).err, "give one process id"
    assert_includes vernier_rs(*%w[top --refresh 2m]).err, "seconds from 0.1 to 60"
  end

  def test_a_choice_may_be_typed_as_a_message_lists_it
    given = settings(mode: ":cpu", threads: "Current", hooks: ":memory_usage", format: "HTML")

    assert_equal({ mode: "cpu", threads: "current", hooks: ["memory_usage"], format: "html" },
                 given.options)
  end

  def test_an_extension_may_have_any_case
    VernierRs.profile(out: path("P.JSON.GZ")) { nil }
    succeeded(vernier_rs("convert", "P.JSON.GZ", "Q.HTML.Gz"))

    assert_equal(["\x1f\x8b".b] * 2, %w[P.JSON.GZ Q.HTML.Gz].map { File.binread(path(_1), 2) })
    assert_equal %w[P .JSON.GZ], VernierRs.const_get(:Format).split("P.JSON.GZ")
  end

  private

  def settings(**given) = Settings.new(given.transform_keys { Settings.variable(_1) })

  def write_profile(start, seconds)
    document = JSON.parse(VernierRs.profile { nil }.to_firefox)
    document["meta"]["vernierRs"].merge!("unixStartedAt" => start.to_i * (10**9),
                                         "duration" => seconds * (10**9))
    document["meta"]["profilingEndTime"] = seconds * 1000
    File.write(path("p.json"), JSON.generate(document))
  end
end
