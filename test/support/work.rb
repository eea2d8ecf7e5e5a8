# frozen_string_literal: true

require "zlib"

# Things for a profile to find.
module Work
  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def cpu_now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

  # The calling thread's CPU time.
  def cpu_timed
    started = cpu_now
    yield
    cpu_now - started
  end

  # Zlib lets go of the GVL.
  def compress(megabytes = 4)
    Zlib::Deflate.deflate(Random.new(1).bytes(100_000) * (10 * megabytes))
  end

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

  # Ruby 3.4 can deadlock a child inside `fork` itself, on another thread's interrupt lock
  # (https://github.com/ruby/ruby/pull/12981). A process that has profiled is spared that. In any
  # other, a child that never gets out is replaced.
  def fork_amid_threads(&block)
    return fork(&block) unless RUBY_VERSION.start_with?("3.4.")

    IO.pipe do |reader, writer|
      pid = fork { writer.syswrite("!") && block.call }
      next pid if reader.wait_readable(20)

      warn "a child hung inside Ruby's fork"
      Process.kill(:KILL, pid) && Process.wait(pid) && fork(&block)
    end
  end

  def ractor_value(ractor) = ractor.respond_to?(:value) ? ractor.value : ractor.take

  extend self # rubocop:disable Style/ModuleFunction
end
