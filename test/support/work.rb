# frozen_string_literal: true

# Things for a profile to find.
module Work
  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def timed
    started = now
    yield
    now - started
  end

  def spin(seconds)
    deadline = now + seconds
    nil while now < deadline
  end

  def repeat_for(seconds)
    deadline = now + seconds
    yield while now < deadline
  end

  def first_work(seconds = 0.3) = spin(seconds)

  def second_work(seconds = 0.3) = spin(seconds)

  def nested(depth, &) = depth.zero? ? yield : nested(depth - 1, &)

  def named_thread(name, &) = Thread.new(&).tap { |thread| thread.name = name }

  def parked_thread(name, &)
    named_thread(name, &).tap { |thread| Thread.pass until thread.stop? }
  end

  def ractor_value(ractor) = ractor.respond_to?(:value) ? ractor.value : ractor.take

  extend self # rubocop:disable Style/ModuleFunction
end
