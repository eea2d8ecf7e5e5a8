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

  def test_a_wait_for_the_gvl_is_off_its_method_and_one_long_wait_is_one_event
    sketch("a.json", { "main" => [["a", 500], ["a", 900, :stalled], ["IO#read", 300, :blocked]] })
    sketch("b.json", { "main" => [["a", 500], ["IO#read", 900, :blocked]] })
    report = diff("--fail-above", "5")

    assert_equal([["IO#read", true]], report["methods"].map { _1.values_at("name", "noise") })
    assert_equal ["(waiting for the GVL)", -0.9],
                 report["scheduling"].first.values_at("name", "change")
  end

  def test_a_long_collection_on_a_method_does_not_hide_its_change
    sketch("a.json", { "main" => [["a", 500]] })
    sketch("b.json", { "main" => [["a", 1000], ["a", 300, :gc]] })

    assert_equal ["a", 0.8, false], diff["methods"].first.values_at("name", "change", "noise")
  end

  def test_several_runs_a_side_are_judged_by_their_spread
    runs = lambda do |name, weights|
      weights.map { sketch("#{name}#{_1}.json", { "main" => [["a", _1], ["b", 50_000]] }) }
    end
    after = runs.call("b", [59_000, 60_000, 61_000])
    steady, unsteady = [[49_000, 50_000, 51_000], [35_000, 50_000, 65_000]].map do |weights|
      vernier_rs("diff", *runs.call("a", weights), "--vs", *after, "--fail-above", "5")
    end

    assert_equal([1, 0], [steady, unsteady].map { _1.status.exitstatus })
    assert_includes steady.err, "a grew by 10.00 s, more than 5% of the 100 s before"
    assert_includes steady.out, "the mean of 3 runs"
    assert_includes vernier_rs("diff", *after, "--vs").err, "--vs needs a file on each side"
    assert_includes vernier_rs("diff", *after).err, "several with --vs"
  end

  def test_the_applications_lines_come_first_although_they_have_moved
    stacks = lambda do |shift, building|
      [["Page#rates@page.rb:#{3 + shift};Class#new", building],
       ["Page#rates@page.rb:#{4 + shift};Array#sort", building / 2],
       ["Page#title@page.rb:#{9 + shift};Class#new", 2000]]
    end
    sketch("a.json", { "main" => stacks.call(0, 2000) })
    sketch("b.json", { "main" => stacks.call(2, 20) })

    assert_equal([["Page#rates", 3, -2.97]],
                 diff("--fail-above", "1")["application"].map do |index|
                   index.values_at("name", "line", "change")
                 end)
    assert_match(/\n\n.*of the application.*\n.*Page#rates  page.rb:3$/,
                 vernier_rs("diff", "a.json", "b.json").out)
  end

  def test_a_slower_machine_is_told_from_more_work_and_from_one_slower_method
    save = lambda do |name, factor, allocations, extra = 0|
      steps = Array.new(12) { ["step#{_1}@app.rb:1", (2000 * factor) + (_1.zero? ? extra : 0)] }
      profile = firefox(VernierRs::Result.load(path(sketch(name, { "main" => steps }))))
      profile["meta"]["vernierRs"]["vm"] = { yjit: "off", allocations: }
      File.write(path(name), JSON.generate(profile))
    end
    save.call("a.json", 10, 100_000_000)
    machine, work, method = [[100_000_000], [130_000_000], [100_000_000, 26_000]].map do |rest|
      save.call("b.json", 13, *rest)
      vernier_rs("diff", "a.json", "b.json", "--fail-above", "5")
    end

    assert_match(/^Machine +most methods took 1.30 times as long, for the same allocations/,
                 succeeded(machine).out)
    assert_match(/the total.* grew by 72.00 s/, work.err)
    assert_match(/step0 app.rb:1 grew by 20.00 s/, method.err)
  end

  needs :sleep_stacks
  def test_time_without_a_cpu_is_the_machines
    { "a.json" => 0, "b.json" => 0.6 }.each do |name, seconds|
      VernierRs.profile(out: path(name)) do
        # Without work, one preemption would be all of the first profile's time with the GVL.
        first_work(0.05)
        repeat_for(seconds) { Libc.usleep(1000, gvl: true) }
        sleep 0.3
      end
    end
    report = diff("--fail-above", "50")

    assert_operator report.dig("summary", "machine", "cpu_wait", 1), :>, 0.5
    assert_equal "(waiting for a CPU)", report["scheduling"].first["name"]
  end

  def test_requests_are_compared_one_with_one_however_many_there_were
    before, after = { "a.json" => [20, 0.002], "b.json" => [40, 0.03] }.map do |name, (count, long)|
      result = VernierRs.profile(out: path(name)) do
        count.times { VernierRs.request("page") { sleep long } }
      end
      result.requests.sum { _1[:breakdown].except(:gvl_wait, :cpu_wait).values.sum } / count
    end
    route = diff["routes"].first

    assert_equal ["page", false, 20, 40],
                 route.values_at("name", "noise", "count_before", "count_after")
    assert_in_delta after - before, route["change"], 1e-6
  end

  def test_late_samples_blur_the_methods_but_do_not_hide_a_threefold_slowdown
    save = lambda do |name, stalls|
      steps = Array.new(stalls) { ["step#{_1 % 4}", 25] }
      profile = firefox(VernierRs::Result.load(path(sketch(name, { "main" => steps }))))
      profile["meta"]["vernierRs"]["droppedSamples"] = { late: 20 * stalls }
      File.write(path(name), JSON.generate(profile))
    end
    save.call("a.json", 4)
    noises = [6, 12].map { save.call("b.json", _1) && diff.dig("summary", "total", "noise") }

    assert_equal [true, false], noises
  end

  def test_a_lone_request_is_not_noise_if_its_line_is_surely_slower
    { "a.json" => 0.15, "b.json" => 0.6 }.each do |name, seconds|
      VernierRs.profile(out: path(name)) do
        VernierRs.request("export") { sleep seconds }
        VernierRs.request("page") { sleep 0.05 }
      end
    end

    assert_equal({ "export" => false, "page" => true },
                 diff["routes"].to_h { _1.values_at("name", "noise") })
  end

  private

  def diff(*flags)
    JSON.parse(succeeded(vernier_rs("diff", "a.json", "b.json", "--json", *flags)).out)
  end
end
