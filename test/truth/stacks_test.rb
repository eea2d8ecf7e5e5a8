# frozen_string_literal: true

require "test_helper"

# A sample's walk keeps what hasn't changed since the last. StackTable#current_stack walks afresh.
class StacksTest < ProfilerTest
  # Ways to call a block. Several differ in their method or their line alone.
  module Steps
    def plain = yield
    alias aliased plain

    def in_block
      1.times { yield } # rubocop:disable Lint/UselessTimes, Style/ExplicitBlockArgument
    end

    def escaped(&block) = proc { block.call }.call

    def through_c(&) = [1].each_entry.each_with_index(&)

    def after_match(&) = "step".match(/e/) && tap(&)

    def in_fiber(&) = Fiber.new(&).resume

    def by_send(&) = method(:plain).call { __send__(:aliased, &) }

    def on_either_line(random)
      return yield if random.rand(2).zero?

      yield
    end

    def rescuing
      raise "again"
    rescue RuntimeError
      yield
    end

    define_method(:defined) { |&block| block.call }
  end

  First = Class.new { include Steps }
  Second = Class.new { include Steps }
  NAMES = Steps.instance_methods.sort.freeze

  def test_each_stack_of_a_wandering_program_is_that_of_a_fresh_walk
    random = Random.new(1)
    assert_stacks_match(3000) { wander(random, 9) while @seen.size < 3000 }
  end

  def test_so_is_that_of_code_which_takes_collected_codes_place
    assert_stacks_match(200) do
      200.times do |line|
        instance_eval("nested(2) { look }", __FILE__, line) # rubocop:disable Style/EvalWithLocation
        GC.start(full_mark: false)
      end
    end
  end

  def test_so_is_that_of_a_deep_one
    depths = [1000, 1030, 1020, 3, 2000, 1990, 5000, 4990, 10]
    assert_stacks_match(depths.size) { depths.each { |depth| nested(depth) { look } } }
  end

  def test_so_is_that_of_a_sample_from_the_signal_handler
    assert_samples_match
  end

  def test_so_are_both_under_yjit
    need_yjit
    isolated do
      RubyVM::YJIT.enable
      test_each_stack_of_a_wandering_program_is_that_of_a_fresh_walk
      assert_samples_match

      assert_operator RubyVM::YJIT.runtime_stats[:code_region_size], :>, 0
    end
  end

  def setup
    @table = VernierRs::StackTable.new
    @seen = []
    @linger = nil
  end

  private

  def assert_stacks_match(least, &)
    tracker = VernierRs::HeapTracker.new(@table)
    incrementally(least / 2) { tracker.track(&) }
    pairs = @seen.map { |object, fresh| [tracker.stack_idx(object), fresh] }
    # Compiled code doesn't keep the innermost line.
    wrong = pairs.find { |pair| pair.map { @table.stack_parent_idx(_1) }.uniq.size > 1 }

    assert_operator pairs.size, :>=, least
    assert_nil(wrong&.map { @table.backtrace(_1) })
  end

  # Paths hardly ever repeat, so a stack with a stale frame is not among the fresh ones.
  def assert_samples_match
    @linger = 0.0005
    @seen.clear
    random = Random.new(2)
    result = incrementally(100) do
      VernierRs.profile(interval: 200) { wander(random, 6) while @seen.size < 1500 }
    end
    fresh = @seen.map { |_, stack| callers_of_look(@table, stack) }
    sampled = result.main_thread[:samples].uniq
                    .filter_map { |stack| callers_of_look(result.stack_table, stack) }

    assert_equal :signal, result.meta[:sampling]
    assert_operator sampled.size, :>, 100
    assert_nil (sampled - fresh).first
  end

  # Returns the block's value, if at least so many of its walks kept frames of the one before.
  def incrementally(least)
    return yield unless capable?(:incremental_walk)

    before = VernierRs.stack_walks[:incremental]
    yield.tap { assert_operator VernierRs.stack_walks[:incremental] - before, :>=, least }
  end

  def callers_of_look(table, stack)
    table.backtrace(stack).drop_while { !_1.include?("#look") }[1..]
  end

  def look
    @seen << [[], @table.current_stack]
    spin(@linger) if @linger
  end

  def wander(random, depth)
    look
    random.rand(depth.zero? ? 0..0 : 0..3).times do
      name = NAMES.sample(random:)
      arguments = name == :on_either_line ? [random] : []
      [First, Second].sample(random:).new.public_send(name, *arguments) do
        wander(random, depth - 1)
      end
    end
  end
end
