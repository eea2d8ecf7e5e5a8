# frozen_string_literal: true

require "test_helper"

# What forked workers stopped sharing, what they loaded, and the advice for that.
class UnsharedTest < ProfilerTest
  all_need :heap_snapshot

  MB = 1_000_000

  def test_copied_pages_are_told_from_new_ones
    report = cluster(parent: 'TEXT = "x" * 40_000_000',
                     worker: 'TEXT.tr!("x", "y"); NEW = "z" * 20_000_000')
    malloc = report["unshared"].find { _1["name"].start_with?("malloc") }

    assert_in_delta 3 * 40 * MB, malloc["copied"], 25 * MB
    assert_in_delta 3 * 20 * MB, malloc["added"], 15 * MB
  end

  def test_files_that_each_worker_loads_are_listed_and_worth_preloading
    report = cluster(worker: large_file)

    assert_equal({ "large.rb" => 3 }, report["late_files"].first["files"])
    assert_match(/\AUnshared: 3 workers loaded 1 file /, unshared(report)["message"])
    assert_match(/eager_load/, unshared(report)["advice"])
  end

  def test_a_worker_that_loads_the_profiler_itself_was_not_preloaded
    report = cluster(worker: "require 'vernier_rs'; #{large_file}", flags: [])

    assert_match(/preload_app!/, unshared(report)["advice"])
  end

  def test_a_cold_heap_is_worth_warming_up_and_a_warm_one_is_not
    fill = "KEPT = Array.new(800_000) { Object.new }.each_slice(2).map(&:first); GC.start"
    worker = "GC.disable; 500_000.times { Object.new }"

    assert_match(/Process\.warmup/, unshared(cluster(parent: fill, worker:))["advice"])
    assert_nil unshared(cluster(parent: "#{fill}; Process.warmup", worker:))
  end

  def test_a_parent_that_only_required_the_gem_still_knows_what_it_had_loaded
    assert_nil cluster(worker: "")["late_files"]
  end

  def test_preloaded_files_and_a_lone_worker_get_no_advice
    assert_nil unshared(cluster(parent: "#{large_file}; Process.warmup", worker: large_file))
    assert_nil unshared(cluster(worker: large_file, count: 1))
  end

  def test_a_process_that_is_no_worker_has_neither_table
    succeeded(run_script("#{large_file}; VernierRs.heap_snapshot(out: 'alone.json')"))

    assert_empty view("alone.json").keys & %w[unshared late_files]
  end

  private

  def large_file
    methods = Array.new(30_000) do |id|
      "  # #{"Says what the order has. " * 5}\n  " \
        "def method_#{id}(order) = order.fetch(:item_#{id}).then { [before, #{id}] }\n"
    end
    File.write(path("large.rb"), "module Large\n#{methods.join}end\n")
    'require "./large"'
  end

  # The report on the workers' snapshots, each taken while all of them live.
  def cluster(worker:, parent: "", count: 3, flags: ["-rvernier_rs"])
    succeeded(run_ruby(*flags, "-e", <<~RUBY))
      #{parent}
      workers = Array.new(#{count}) do |index|
        IO.popen("-", "r+") || begin
          $stdout.sync = true
          #{worker}
          puts || $stdin.gets
          VernierRs.heap_snapshot(out: "\#{index}.json")
          puts || $stdin.gets
          exit!(0)
        end
      end
      workers.each(&:gets).each { _1.puts || _1.gets }.each(&:puts).each(&:close)
    RUBY
    view(*Array.new(count) { "#{_1}.json" })
  end

  def view(*files) = JSON.parse(succeeded(vernier_rs("view", "--json", *files)).out)

  def unshared(report) = report["findings"].find { _1["rule"] == "unshared" }
end
