# frozen_string_literal: true

require "monitor"
require_relative "../test/support/frameworks"
require_relative "../test/support/small_scheduler"

$LOAD_PATH.concat(Frameworks.load_path("rails").grep(/connection_pool/))
require "connection_pool"

# Locks, pools and fibers that come and go while the profiler reads them. A part of Hazards.
module WaitHazards
  WITH_THREADS = %i[contend deadlock schedule_fibers].freeze

  # Holders never have more time than their wait.
  def self.check(result)
    result.waits.each do |wait|
      held = wait[:holders].sum { |holder| holder[:seconds] }
      raise "#{held} s of holders for #{wait}" if held > wait[:seconds] + 1e-6
    end
  end

  private

  # Something to wait for, as a method that takes a block.
  def resource
    pool = ConnectionPool.new(size: 2, timeout: 600) { Object.new }
    pick(Mutex.new.method(:synchronize), Monitor.new.method(:synchronize), pool.method(:with))
  end

  def hold_a_while
    pick(-> { sleep(0.0002) }, -> { spin(0.0002) }, -> { Array.new(500) { +"" } }).call
  end

  def contend
    shared = resource
    Array.new(4) { Thread.new { 5.times { shared.call { hold_a_while } } } }.each(&:join)
  end

  def deadlock
    locks = [Mutex.new, Monitor.new]
    threads = [locks, locks.reverse].map do |first, second|
      Thread.new { first.synchronize { sleep(0.001) && second.synchronize { nil } } }
    end
    sleep(0.004)
  ensure
    threads&.each(&:kill)&.each(&:join)
  end

  # Some are left suspended when their thread ends, with a lock, or in an Enumerator.
  def schedule_fibers
    shared = resource
    SmallScheduler.run do
      20.times do |number|
        rows = Enumerator.produce { spin(0.00005) }
        Fiber.schedule do
          VernierRs.with_labels(number:) { shared.call { [hold_a_while, rows.next] } }
          Mutex.new.synchronize { sleep } if number.even?
        end
      end
    end
  end
end
