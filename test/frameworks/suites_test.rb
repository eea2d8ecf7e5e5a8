# frozen_string_literal: true

require "test_helper"
require "support/suites"

class SuitesTest < ProfilerTest
  include Suites

  # Each phase waits in its own way, so its least time doesn't depend on the machine.
  WAIT = "def wait(seconds) = IO.pipe { |reader, _| reader.wait_readable(seconds) }"
  FACTORIES = <<~RUBY
    require "vernier_rs/rspec"
    require "logger"
    require "factory_bot"
    Row = Struct.new(:user, :seller, :lines) { def save! = sleep(0.01) }
    FactoryBot.define do
      factory(:user, class: "Row")
      factory(:line, class: "Row") { association :seller, factory: :user }
      factory(:order, class: "Row") { user; lines { FactoryBot.create_list(:line, 3) } }
    end
  RUBY

  def test_rspec_has_each_phase_and_a_slow_context_ranks_its_file_first
    write_files("spec/helper.rb" => "require 'vernier_rs/rspec'; #{WAIT}; wait 0.1",
                "spec/a_spec.rb" => <<~A, "spec/b_spec.rb" => <<~B)
                  require "helper"
                  RSpec.describe("A") { before(:context) { wait 2 }; it { expect(1).to eq(1) } }
                A
                  require "helper"
                  RSpec.describe "B" do
                    before { wait 0.1 }
                    let(:thing) { wait 0.15 }
                    it("works") { thing || wait(0.2) || sleep(0.05) }
                  end
                B
    succeeded(profile_suite(*RSPEC, "spec"))
    report = suite_report

    assert_equal([["spec/a_spec.rb", 1], ["spec/b_spec.rb", 1]],
                 report["test_files"].first(2).map { _1.values_at("name", "tests") })
    assert_equal([["B works", "spec/b_spec.rb", 5], ["A is expected to eq 1", "spec/a_spec.rb", 2]],
                 report["slowest_tests"].map { _1.values_at("name", "file", "line") })
    assert_phases report, loading: 0.1, context: 2, set_up: 0.1, let: 0.15, body: 0.2, sleep: 0.05
  end

  def test_minitest_has_each_phase
    write_files("a_test.rb" => <<~RUBY)
      require "minitest/autorun"
      require "vernier_rs/minitest"
      #{WAIT}
      describe "A" do
        before { wait 0.1 }
        after { wait 0.1 }
        let(:thing) { wait 0.15 }
        it("works") { thing || wait(0.3) || sleep(0.05) }
      end
    RUBY
    succeeded(profile_suite("a_test.rb"))
    report = suite_report

    assert_equal ["A#works", "a_test.rb", 8],
                 report["slowest_tests"][0].values_at("name", "file", "line")
    record = VernierRs::Result.load(path("suite.json.gz")).requests.first

    assert_equal ["a_test.rb", "A#works", ["minitest"]],
                 [*record.values_at(:name, :id), record[:labels].values]
    assert_phases report, set_up: 0.2, let: 0.15, body: 0.3, sleep: 0.05
  end

  def test_rspec_prints_and_exits_as_it_does_without_the_profiler
    write_files("spec/a_spec.rb" => <<~RUBY)
      RSpec.describe "A" do
        let(:broken) { raise KeyError }
        let(:scope) { self }
        it("fails") { expect(1).to eq(2) }
        it("raises in a let") { broken }
        it("is pending") { pending && raise }
        it("has its let") { expect(scope).to equal(self) }
        context("with a bad hook") { before(:context) { raise IOError }; it("never runs") {} }
      end
    RUBY
    assert_unchanged [*RSPEC, "spec", "-fd", "--seed", "7"], "-rvernier_rs/rspec", tests: 4
  end

  def test_minitest_prints_and_exits_as_it_does_with_plugins_that_alias_and_prepend
    write_files("a_test.rb" => <<~RUBY)
      require "minitest/autorun"
      Minitest::Test.prepend(Module.new { def run = print("<") || super })
      require "vernier_rs/minitest" if ENV["VERNIER_RS_SPOOL"]
      class Minitest::Test
        alias plain_teardown after_teardown
        def after_teardown = print(">") || plain_teardown
      end
      class ATest < Minitest::Test
        def method = :get
        def test_fails = assert_equal(1, 2)
        def test_raises = raise(KeyError)
        def test_skips = skip
        def test_passes = assert_equal(:get, method)
      end
    RUBY
    assert_unchanged %w[a_test.rb --seed 7], tests: 4
  end

  def test_a_plugin_may_alias_run_afterwards
    write_files("a_test.rb" => <<~RUBY)
      require "minitest/autorun"
      require "vernier_rs/minitest" if ENV["VERNIER_RS_SPOOL"]
      class Minitest::Test
        alias plain_run run
        def run = print("<") || plain_run
      end
      class ATest < Minitest::Test; def test_passes = pass; end
    RUBY
    assert_unchanged %w[a_test.rb --seed 7], tests: 1
  end

  def test_factories_are_counted_and_a_cascade_is_found_at_its_line
    reports = %w[create build].map do |strategy|
      write_files("spec/factories.rb" => FACTORIES, "spec/a_spec.rb" => <<~RUBY)
        require "factories"
        RSpec.describe "A" do
          10.times { it { FactoryBot.#{strategy}(:order#{", lines: []" if strategy == "build"}) } }
          it { FactoryBot.create_list(:user, 30) }
        end
      RUBY
      succeeded(profile_suite(*RSPEC, "spec")) && suite_report
    end
    sick, cured = reports.map { _1["findings"].find { |it| it["rule"] == "factory_cascade" } }

    assert_equal({ "create order" => [10, 10], "create line" => [30, 0],
                   "create user" => [70, 30] },
                 factory_counts(reports.first))
    assert_match(/one create\(:order\) makes 8 records, with 4 × user, 3 × line/, sick["message"])
    assert_equal ["spec/a_spec.rb", 3], sick.values_at("file", "line")
    assert_nil cured
  end

  # Rails 7.2's workers call this, which Minitest 6 doesn't have.
  only_if Minitest.respond_to?(:run_one_method)
  def test_workers_in_processes_are_all_counted = assert_workers_counted(:processes)

  def test_workers_in_threads_are_all_counted = assert_workers_counted(:threads)

  def test_a_profile_without_tests_says_how_to_record_them
    VernierRs.profile(out: path("plain.json.gz")) { sleep 0.01 }

    assert_match(%r{no tests: require vernier_rs/minitest},
                 vernier_rs("view", "--tests", "plain.json.gz").out)
  end

  private

  def assert_workers_counted(kind)
    write_files("a_test.rb" => <<~RUBY)
      %w[logger active_support active_support/test_case minitest/autorun vernier_rs/minitest].each { require _1 }
      class ATest < ActiveSupport::TestCase
        parallelize(workers: 2, with: :#{kind}, threshold: 0)
        8.times { |index| test(index.to_s) { assert sleep(0.05) } }
      end
    RUBY
    succeeded(profile_suite("a_test.rb"))
    report = suite_report

    assert_equal 8, report.dig("summary", "tests", "count")
    assert_time report["slowest_tests"].sum { _1["sleep"] }, phases(report)["sleep"], share: 0.25
  end

  def assert_phases(report, **least)
    sampled = phases(report)
    least.each { |phase, seconds| assert_operator sampled[phase.name], :>, seconds - 0.01, phase }

    assert_time report.dig("summary", "tests", "seconds"),
                sampled.except("loading", "between").values.sum
  end

  def assert_unchanged(arguments, *flags, tests:)
    plain = run_command(RbConfig.ruby, *arguments, env: suite_env)
    profiled = profile_suite(*arguments[0, 1], *flags, *arguments.drop(1))
    seen = [plain, profiled].map { [_1.out.gsub(/^Finished in .*/, ""), _1.status.exitstatus] }

    assert_equal(*seen)
    assert_equal tests, suite_report.dig("summary", "tests", "count")
  end
end
