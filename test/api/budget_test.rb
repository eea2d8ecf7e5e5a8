# frozen_string_literal: true

require "test_helper"

class BudgetTest < ProfilerTest
  def allocate(count) = count.times { Object.new }

  def test_allocations_are_exact_whatever_other_threads_and_the_collector_do
    counts = isolated_counts(<<~RUBY)
      Thread.new { loop { Array.new(100) { +"x" } && sleep(0.001) } }
      work = proc { 500.times { Object.new } && sleep(0.01) && GC.start }
      p Array.new(4) { VernierRs.measure(&work)[:allocations] }.drop(1)
    RUBY

    assert_equal [500] * 3, counts
  end

  def test_a_running_profile_and_the_gems_own_objects_change_no_count
    counts = isolated_counts(<<~RUBY)
      work = proc { VernierRs.idle { 7.times { Object.new } } }
      count = -> { Array.new(2) { VernierRs.measure(&work)[:allocations] }.last }
      VernierRs.profile(allocation_interval: 3) { p [count.call] }
    RUBY

    assert_equal [7], counts
  end

  def test_the_times_are_the_blocks
    measured = nil
    took = timed { measured = VernierRs.measure { sleep(0.05) && compute(0.02) } }

    assert_includes 0.07..took, measured[:seconds]
    assert_includes 0.02..(measured[:seconds] - 0.04), measured[:cpu_seconds]
  end

  def test_queries_are_the_threads_own_and_a_failure_names_the_repeated_one
    with_rails("active_support", "active_support/notifications", "vernier_rs/minitest") do
      page = proc do
        3.times { query("SELECT * FROM users WHERE id = #{_1}") }
        query("SELECT 1", cached: true) || query("BEGIN", name: "TRANSACTION")
        Thread.new { query("SELECT 2") }.join
      end
      failure = assert_raises(Minitest::Assertion) { assert_budget(queries: 2, &page) }

      assert_equal 3, VernierRs.measure(&page)[:queries]
      assert_match(/at most 2 queries, but there were 3:\n  3 × SELECT .* id = \?  \S+\.rb:\d+\z/,
                   failure.message)
      assert_budget(queries: 3, &page)
    end
  end

  def test_a_failure_names_the_line_that_allocated_most
    isolated do
      require "vernier_rs/minitest"
      failure = assert_raises(Minitest::Assertion) do
        assert_budget(allocations: 50) do
          allocate(100)
        end
      end

      assert_match(/:\n  100 × \S*budget_test.rb:#{method(:allocate).source_location.last}$/,
                   failure.message)
      assert_raises(ArgumentError) { assert_budget { nil } }
      assert_raises(KeyError) { assert_budget(queries: 1) { raise KeyError } }
    end
  end

  def test_rspec_has_a_matcher
    isolated do
      $LOAD_PATH.unshift(*Frameworks.load_path("rspec"))
      require "vernier_rs/rspec"
      example = Object.new.extend(RSpec::Matchers)
      expectation = example.expect { allocate(100) }
      expectation.to(example.stay_within_budget(allocations: 200))
      failure = assert_raises(RSpec::Expectations::ExpectationNotMetError) do
        expectation.to(example.stay_within_budget(allocations: 99))
      end

      assert_match(/at most 99 allocations, but there were 100/, failure.message)
    end
  end

  private

  def isolated_counts(source) = JSON.parse(succeeded(run_script(source)).out)
end
