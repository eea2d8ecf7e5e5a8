# frozen_string_literal: true

require "test_helper"

class PoolsTest < ProfilerTest
  all_need :lock_holders

  def lookup(seconds) = IO.pipe { |reader, _| reader.wait_readable(seconds) }

  def render(seconds) = sleep(seconds)

  def check_out(pool) = pool.respond_to?(:lease_connection) ? pool.lease_connection : pool.checkout

  def check_in(pool) = pool.respond_to?(:lease_connection) ? pool.release_connection : pool.checkin

  # No frame of the pool's is on its stack meanwhile.
  def holding(pool)
    check_out(pool)
    yield
  ensure
    check_in(pool)
  end

  def connection_pool(size) = ConnectionPool.new(size:, timeout: 60) { Object.new }

  # With an adapter that talks to nothing.
  def active_record(size)
    require "active_record/connection_adapters/abstract_adapter"
    adapter = Class.new(ActiveRecord::ConnectionAdapters::AbstractAdapter) do
      def active? = true
    end
    Object.const_set(:NoAdapter, adapter)
    ActiveRecord::ConnectionAdapters.register("none", "NoAdapter", "active_record")
    ActiveRecord::Base.establish_connection(adapter: "none", pool: size, checkout_timeout: 60)
    ActiveRecord::Base.connection_pool.tap { |pool| holding(pool) { nil } }
  end

  def start_holder(pool, &)
    held = Queue.new
    Thread.new { holding(pool) { held.push(true) && yield } }.tap { held.pop }
  end

  %w[connection_pool active_record].each do |library|
    define_method("test_a_wait_for_#{library}_is_shared_by_holders_from_before_the_profile") do
      with_rails(library) do
        pool = send(library, 5)
        holders = Array.new(4) { start_holder(pool) { lookup(0.8) } }
        holders << start_holder(pool) { render(0.8) }
        result, clock = profile_timed { holding(pool) { nil } }
        holders.each(&:join)
        own = result.select(thread: Thread.current).time_breakdown.values_at(:running, :gc).sum
        waits = assert_waited(result, "#check_out", :pool, clock - own)

        assert_in_delta 0.8, held_share(waits, "#lookup"), 0.05
        assert_in_delta 0.2, held_share(waits, "#render"), 0.05
        row, holder = view(result).lines.drop_while { !_1.include?("on a pool") }
        assert_match(/on a pool in \w+ \(all 5 connections held\), at PoolsTest#check_out/, row)
        assert_match(/% +held by PoolsTest#lookup, waiting on IO/, holder)
      end
    end

    define_method("test_a_holder_of_#{library}_is_blamed_only_until_it_checks_in") do
      with_rails(library) do
        pool = send(library, 1)
        result = VernierRs.profile do
          waiters = holding(pool) do
            threads = Array.new(3) { parked_thread("waiter") { holding(pool) { nil } } }
            first_work(0.4) || threads
          end
          second_work(0.3)
          waiters.each(&:join)
        end
        waits = waits_under(result, "#check_out").select { _1[:kind] == :pool }
        # A late tick has no holder.
        late = result.meta[:dropped_samples].fetch(:late, 0) * result.meta[:interval] / 1e6

        assert_includes (3 * (0.3 - late))..(3 * 0.5),
                        held_share(waits, "#first_work") * seconds_of(waits)
        assert_equal 0, held_share(waits, "#second_work")
      end
    end
  end

  def test_the_holder_of_another_pool_is_never_blamed
    with_rails("connection_pool") do
      busy, other = Array.new(2) { connection_pool(1) }
      threads = [start_holder(busy) { lookup(0.4) }, start_holder(other) { render(0.5) },
                 parked_thread("other") { other.with { nil } }]
      result = VernierRs.profile { holding(busy) { nil } }.select(thread: Thread.current)
      threads.each(&:join)

      assert_equal 0, held_share(result.waits, "#render")
      assert_operator held_share(result.waits, "#lookup"), :>, 0.9
    end
  end

  needs :fiber_waits
  def test_fibers_that_wait_for_a_pool_have_their_holders
    with_async("connection_pool") do
      pool = connection_pool(2)
      result = VernierRs.profile do
        Async { |task| 6.times { task.async { holding(pool) { render(0.2) } } } }
      end
      waits = waits_under(result, "#check_out")

      assert_equal :pool, waits.first[:kind]
      assert_operator held_share(waits, "#render"), :>, 0.9
    end
  end
end
