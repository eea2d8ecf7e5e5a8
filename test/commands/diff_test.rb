# frozen_string_literal: true

require "test_helper"

class DiffTest < ProfilerTest
  def test_changes_are_ranked_in_real_time_across_intervals_and_noise_is_marked
    sketch("a.json", { "main" => [["slower", 1000], ["faster", 1000],
                                  ["steady", 20_000], ["gone", 100]] })
    sketch("b.json", { "main" => [["slower", 1000], ["faster", 250], ["steady", 10_300]] },
           interval: 2.0)

    assert_equal([["slower", 1.0, false], ["faster", -0.5, false],
                  ["gone", -0.1, false], ["steady", 0.6, true]],
                 diff["methods"].map { _1.values_at("name", "change", "noise") })
    outcome = vernier_rs("diff", "a.json", "b.json")
    assert_match(/\+600 ms +\+3% ~ +20.00 s +20.60 s +steady/, succeeded(outcome).out)
  end

  def test_a_method_is_the_same_in_another_release
    sketch("a.json", { "main" => [["#<Class:0x0001a>#go@gem:rack-3.0.0:lib/rack.rb:5", 1000]] })
    sketch("b.json", { "main" => [["#<Class:0x0002b>#go@gem:rack-3.1.8:lib/rack.rb:9", 1500]] })

    assert_equal([["#<Class>#go", "gem:rack:lib/rack.rb", 0.5]],
                 diff["methods"].map { _1.values_at("name", "file", "change") })
  end

  def test_unequal_lengths_are_pointed_out_and_can_be_scaled_away
    sketch("a.json", { "main" => [["a", 3000], ["b", 1000]] })
    sketch("b.json", { "main" => [["a", 6000], ["b", 6000]] })

    assert_includes vernier_rs("diff", "a.json", "b.json").out, "3.00 times as long"
    assert_equal({ "a" => -1.0, "b" => 1.0 },
                 diff("--normalize")["methods"].to_h { _1.values_at("name", "change") })
  end

  def test_fail_above_takes_the_total_and_each_method_but_not_noise
    sketch("a.json", { "main" => [["a", 5000], ["b", 5000]] })
    cases = { [5100, 5100] => [0, 0], [5400, 5400] => [1, 0],
              [7000, 3000] => [1, 1], [2000, 2000] => [0, 0] }
    cases.each do |(a, b), statuses|
      sketch("b.json", { "main" => [["a", a], ["b", b]] })
      outcomes = %w[1 10%].map { vernier_rs("diff", "a.json", "b.json", "--fail-above", _1) }

      assert_equal(statuses, outcomes.map { _1.status.exitstatus })
    end
  end

  def test_two_snapshots_show_what_grew
    kept = []
    VernierRs.trace_retained do |collector|
      { "a.json" => 1000, "b.json" => 3000 }.each do |name, count|
        count.times { kept << (1..count) }
        collector.snapshot.write(out: path(name))
      end
    end
    report = diff

    assert_equal ["Range", 3000, false],
                 report["classes"].first.values_at("name", "objects", "noise")
    assert_equal [__LINE__ - 8, 3000], report["lines"].first.values_at("line", "objects")
  end

  private

  def diff(*flags)
    JSON.parse(succeeded(vernier_rs("diff", "a.json", "b.json", "--json", *flags)).out)
  end
end
