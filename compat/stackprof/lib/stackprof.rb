# frozen_string_literal: true

require "vernier_rs"
require_relative "stackprof/results"
require_relative "stackprof/run"

# StackProf's API, with vernier_rs behind it.
module StackProf
  VERSION = "0.2.27"

  autoload :Report, "#{__dir__}/stackprof/report"

  # A run is @current from before its start until it has stopped, and @stoppable in between.
  @current = @stoppable = nil
  @finished = []

  class << self
    def run(options = {})
      raise LocalJumpError, "no block given" unless block_given?

      start(options)
      begin
        yield
      ensure
        stop
      end
      results
    end

    # False if a run is in progress. Samples add up over starts and stops, until #results takes
    # them.
    def start(options = {})
      return false if running?

      run = Run.new(options)
      @current = nil if @current&.inherited?
      # A trap can't use a Mutex, and no other thread runs in the middle of this.
      return false unless (@current ||= run).equal?(run)

      launch(run)
    end

    def stop
      run = @stoppable
      @stoppable = nil
      return false if run.nil? || run.inherited?

      finish(run)
    end

    def running? = !@current.nil? && !@current.inherited?

    # Records the caller's stack, in any mode.
    def sample
      run = @stoppable
      return false unless run && running?

      run.add(run.own_stacks.current_stack)
      true
    end

    # The Hash, or with +out+ here or at the start, the file that it was dumped to.
    def results(out = nil)
      return if running? || @finished.empty?

      runs = @finished.slice!(0..)
      data = Results.new(runs).to_h
      out ||= runs.last.options[:out]
      out ? dump(data, out) : data
    end

    # Does nothing: the sampler decides for itself.
    def use_postponed_job! = nil

    private

    def launch(run)
      started = @stoppable = run.start
      true
    ensure
      @current = nil unless started
    end

    def finish(run)
      @finished << run.stop
      true
    ensure
      @current = nil
    end

    def dump(data, out)
      file = out.respond_to?(:to_io) ? out.to_io : File.new(out, "wb")
      Marshal.dump(data, file)
      file.tap(&:flush)
    end
  end
end
