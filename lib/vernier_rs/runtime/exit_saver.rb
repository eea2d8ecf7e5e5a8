# frozen_string_literal: true

require_relative "stderr"
require_relative "supervisor"

module VernierRs
  # Writes the +out+ of a collector that is still recording as the process ends.
  class ExitSaver
    def initialize(collector, destination, mode)
      @collector = collector
      @destination = destination
      @mode = mode
      Supervisor.register(self, exit_policy)
      Supervisor.register(destination, sudden_exit_policy) if destination.replaceable?
    end

    def cancel = [self, @destination].each { |client| Supervisor.unregister(client) }

    private

    def recording? = (@collector.state in :running | :paused)

    # The collector is stopped after every at_exit block has had its turn to stop it. Ruby has
    # removed its hooks by then, and a heap can't outlive a sweep that it doesn't see. A collection
    # just before leaves room enough to put the next one off.
    def exit_policy
      Supervisor::Policy.new(
        exit_stage: :finalizer, before_exit: -> { warning_of_errors { @collector.stop } },
        before_unhook: -> { GC.start if Options::OF_MEMORY.include?(@mode) && recording? }
      )
    end

    # An +exec+ may fail, so recording goes on, and a later stop replaces the file.
    def sudden_exit_policy
      Supervisor::Policy.new(exit_stage: :sudden, after_fork: method(:cancel),
                             before_exit: -> { warning_of_errors { @destination.save(snapshot) } })
    end

    def snapshot
      @collector.snapshot
    rescue Error => e
      e.result || raise
    end

    def warning_of_errors
      yield if recording?
    rescue Error => e
      Stderr.warn(e.message)
    end
  end
  private_constant :ExitSaver
end
