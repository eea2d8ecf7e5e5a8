# frozen_string_literal: true

require "json"
require_relative "work"

module Bench
  # A process that runs only in the turns that it is given. With short turns, a busy host slows
  # several alike.
  class TimedFork
    TURN = 0.05

    # The seconds that it has had.
    attr_reader :time

    # The fork calls the block with a lambda, and the block calls that with the work to be timed.
    def initialize
      @reader, writer = IO.pipe
      gate, @gate = IO.pipe
      @time = 0
      @pid = fork do
        writer.puts(JSON.generate(yield(->(&work) { between_waits(writer, gate, &work) })))
        exit!(0)
      end
      writer.close
      kill_at_exit(Process.pid)
      await_stop
    end

    # True once the work is done.
    def take_turn
      is_done = nil
      @time += Work.timed { Process.kill(:CONT, @pid) && (is_done = @reader.wait_readable(TURN)) }
      Process.kill(:STOP, @pid)
      await_stop
      is_done
    end

    # Lets the block return, and gives its value, which comes by way of JSON.
    def finish
      @gate.puts
      Process.kill(:CONT, @pid)
      JSON.parse(@reader.read.tap { await(0, &:success?) })
    end

    private

    # A stopped process would outlive a parent that gave up.
    def kill_at_exit(parent)
      at_exit { Process.kill(:KILL, @pid) if @pid && Process.pid == parent }
    end

    def between_waits(writer, gate)
      Process.kill(:STOP, Process.pid)
      yield.tap do
        writer.puts
        gate.gets
      end
    end

    def await_stop = await(Process::WUNTRACED, &:stopped?)

    def await(flags)
      status = Process.wait2(@pid, flags).last
      @pid = nil unless status.stopped?
      abort "a fork failed: #{status}" unless yield(status)
    end
  end
end
