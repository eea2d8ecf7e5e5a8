# frozen_string_literal: true

require "test_helper"

class OptionsTest < ProfilerTest
  BAD = {
    interval: [0, -1, 9.4, 3_600_000_001, 2**70, "500", Float::NAN, Complex(500, 1)],
    allocation_interval: [-1, 1.5, "1"],
    mode: [:nope, nil],
    sampling: [:timer, true],
    format: ["xml", 1],
    hooks: [:nope, ["Hook"]],
    metadata: ["text"],
    out: [7, "", StringIO.new.tap(&:close)]
  }.freeze

  def test_a_bad_value_is_refused_by_name_before_the_work
    BAD.each do |name, values|
      values.each do |value|
        error = assert_raises(ArgumentError) do
          VernierRs.profile(name => value) { flunk "ran with #{value.inspect}" }
        end

        assert_match(/\A#{name} must be .+ \(got /, error.message)
      end
    end
  end

  def test_a_bad_value_for_retained_mode_is_refused_by_name
    { sample_rate: [0, 1.1, "1"], max_objects: [0, 1.5], gc: ["no"] }.each do |name, values|
      values.each do |value|
        error = assert_raises(ArgumentError) { VernierRs.trace_retained(name => value) { flunk } }

        assert_match(/\A#{name} must be /, error.message)
      end
    end
  end

  def test_a_place_that_cannot_be_written_is_refused_with_the_cause
    File.write(path("file"), "text")
    File.open(path("file")) do |read_only|
      causes = { folder => "it is a folder", "#{path("new")}/" => "it names a folder",
                 path("absent/a.json") => "there is no folder",
                 path("file/a.json") => "there is no folder",
                 read_only => "not opened for writing" }
      causes.each do |out, cause|
        error = assert_raises(ArgumentError) { VernierRs.profile(out:) { flunk } }
        assert_includes error.message, cause
      end
    end
  end

  def test_meta_has_the_options_as_they_were_used
    meta = VernierRs.profile(interval: 999.6, out: path("a.json"), metadata: { app: "shop" },
                             hooks: nil) { nil }.meta

    assert_equal({ mode: :wall, interval: 1000, allocation_interval: 0, out: path("a.json"),
                   gc: false, sampling: :signal, user_metadata: { app: "shop" } },
                 meta.except(:started_at, :collected_samples, :dropped_samples, :stack_walks))
  end

  def test_a_stray_option_gets_one_warning
    script = "2.times { VernierRs.profile(mode: :custom, colour: 1, interval: 20) {} }"
    warnings = succeeded(run_script(script)).err

    assert_equal ["vernier_rs: ignoring the unknown option :colour",
                  "vernier_rs: custom mode doesn't use interval:"],
                 warnings.lines(chomp: true)
  end

  def test_the_longest_interval_stops_at_once
    assert_operator timed { VernierRs.profile(interval: 3_600_000_000) { sleep 0.01 } }, :<, 60
  end
end
