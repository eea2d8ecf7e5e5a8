# frozen_string_literal: true

require "test_helper"

# Processes of two containers, whose files have the same pid.
class SamePidTest < ProfilerTest
  CONTENDED = <<~RUBY
    lock = Mutex.new
    VernierRs.profile(out: "NAME.json", interval: 1000, hooks: :memory_usage) do
      Array.new(2) do
        Thread.new { VernierRs.request("Job") { spin(0.15) || lock.synchronize { sleep 0.05 } } }
          .tap { _1.name = "NAME" }
      end.each(&:join)
    end
  RUBY

  def test_a_fork_and_an_exec_each_get_an_id_that_lasts
    succeeded(run_script(<<~RUBY))
      %w[a a2].each { |name| VernierRs.profile(out: name + ".json") { nil } }
      Process.wait(fork { VernierRs.profile(out: "b.json") { nil } })
      exec(RbConfig.ruby, "-I#{ROOT}/lib", "-rvernier_rs", "-e", "VernierRs.profile(out: 'c.json') { nil }")
    RUBY
    ids = %w[a a2 b c].map { document("#{_1}.json").dig("threads", 0, "vernierRs", "processId") }

    assert_equal [2, 1, 1], ids.tally.values
    assert_match(/2 processes/, succeeded(vernier_rs("view", "a.json", "c.json")).out)
  end

  needs :heap_snapshot
  def test_a_heap_snapshot_has_the_id_of_its_process
    results = [VernierRs.heap_snapshot, VernierRs.profile { nil }]
    ids = results.map { JSON.parse(_1.to_firefox).dig("threads", 0, "vernierRs", "processId") }

    assert_equal ids.last, ids.first
  end

  def test_nobody_is_blamed_for_a_wait_in_another_process
    parts = contended_pair
    merged = VernierRs::Result.merge(parts).write(out: path("all.json"))

    [merged, VernierRs::Result.load(path("all.json"))].each do |result|
      assert_equal 6, result.threads.size
      %w[a b].zip(parts) do |name, part|
        assert_in_delta blame(part).fetch(name), blame(result).fetch(name), 1e-6
      end
    end
  end

  def test_reports_and_viewers_name_the_two_apart
    merged = VernierRs::Result.merge(contended_pair).write(out: path("all.json"))
    merged.write(out: path("all.pb.gz"))
    again = firefox(VernierRs::Result.load(path("all.json")))
    serving = JSON.parse(succeeded(vernier_rs("view", "--json", "--requests", "all.json")).out)

    assert_equal({ "1" => 3, "1.2" => 3 }, again["threads"].map { _1["pid"] }.tally)
    assert_equal([["1", 0], ["1.2", 3]],
                 again["counters"].map { _1.values_at("pid", "mainThreadIndex") })
    assert_equal(%w[1 1.2], serving["utilisation"].map { _1["name"] }.sort)
    assert_match(/a \[1\]$.*b \[1\.2\]$|b \[1\.2\]$.*a \[1\]$/m,
                 succeeded(vernier_rs("view", "all.json")).out)
    assert_match(/2 processes/, succeeded(vernier_rs("view", "all.pb.gz")).out)
    assert_match(/b \[1\.2\]/, opening(merged, "return page.textContent('body')"))
  end

  def test_a_folder_of_heaps_has_the_last_of_each
    Dir.mkdir(path("heap"))
    { "a" => 100, "b" => 1000 }.each do |name, count|
      succeeded(run_script(<<~RUBY))
        Kept = Class.new
        2.times do |index|
          VernierRs.trace_retained(out: "heap/#{name}\#{index}.json") { $kept = Array.new(#{count}) { Kept.new } }
        end
      RUBY
      2.times { with_pid_one("heap/#{name}#{_1}.json") }
    end
    succeeded(vernier_rs("merge", "heap", "-o", "all.json"))

    assert_equal 1100, VernierRs::Result.load(path("all.json")).by_class.dig("Kept", :objects)
  end

  def test_a_flusher_never_replaces_the_file_of_another_process_with_its_pid
    File.write(path("#{Process.pid}.json"), "theirs")
    periods = 0
    VernierRs::Flusher.new(VernierRs::Collector.new(:wall), pattern: path("%{pid}.json"),
                                                            interval: 0.01,
                                                            on_flush: ->(_) { periods += 1 })
                      .run { await { periods >= 3 } }

    assert_equal ["#{Process.pid}-2.json", "#{Process.pid}.json"], Dir.children(folder).sort
    assert_equal "theirs", File.read(path("#{Process.pid}.json"))
  end

  private

  def document(name) = JSON.parse(File.read(path(name)))

  # Also dates the file as if all such had been recorded at once.
  def with_pid_one(name, date: nil)
    whole = document(name)
    whole["meta"]["vernierRs"].merge!({ "pid" => 1, "unixStartedAt" => date }.compact)
    (whole["threads"] + whole["counters"]).each { _1["pid"] = "1" }
    File.write(path(name), JSON.generate(whole))
    VernierRs::Result.load(path(name))
  end

  def contended_pair
    %w[a b].map do |name|
      succeeded(run_script(CONTENDED.gsub("NAME", name)))
      with_pid_one("#{name}.json", date: 10**18)
    end
  end

  # The seconds of others' waits, for the GVL and for locks, by the name of the holder's thread.
  def blame(result)
    rows = result.gvl_blame + result.waits.flat_map { _1[:holders] }
    rows.select { _1[:thread] }.group_by { result.threads.dig(_1[:thread], :name) }
        .transform_values { |own| own.sum { _1[:seconds] } }
  end
end
