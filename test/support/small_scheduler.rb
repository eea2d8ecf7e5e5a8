# frozen_string_literal: true

# A fiber scheduler for sleeps and locks. Unlike async's, it resumes its fibers and they yield.
class SmallScheduler
  # Runs the block with a scheduler, in a thread of its own, until no fiber can go on.
  def self.run
    Thread.new do
      Fiber.set_scheduler(new)
      yield
    end.join
  end

  def initialize
    @deadlines = {}.compare_by_identity
    # A lock doesn't keep its waiters alive.
    @blocked = {}.compare_by_identity
  end

  def fiber(&) = Fiber.new(&).tap(&:resume)

  def block(blocker, timeout = nil)
    @blocked[Fiber.current] = blocker if blocker
    @deadlines[Fiber.current] = now + timeout if timeout
    Fiber.yield
    @blocked.delete(Fiber.current)
    true
  end

  def kernel_sleep(seconds = nil) = block(nil, seconds)

  def unblock(_blocker, fiber) = @deadlines[fiber] = 0

  def io_wait(*) = raise(NotImplementedError, "this scheduler has no IO")

  def fiber_interrupt(fiber, exception) = fiber.raise(exception)

  def close
    until @deadlines.empty?
      fiber, deadline = @deadlines.min_by(&:last)
      IO.select(nil, nil, nil, [deadline - now, 0].max)
      @deadlines.delete(fiber)
      fiber.resume
    end
  end

  private

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
end
