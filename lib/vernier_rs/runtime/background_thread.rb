# frozen_string_literal: true

require_relative "labels"

module VernierRs
  # One of the gem's own Ruby threads. A profile leaves its waits out.
  #
  # It has nothing of its creator's: neither labels, nor the mask of interrupts, with which Ruby
  # would wait for it at exit.
  class BackgroundThread < Thread
    class << self
      def current? = Thread.current.is_a?(self)

      # One that an exception ends quietly, and never reaches whoever joins it.
      def quiet(name, priority: nil, &work) = new(name, priority:, quiet: true, &work)
    end

    def initialize(name, priority: nil, quiet: false, &work)
      Native.masking { super() { perform(name, quiet, work) } }
      self.name = "vernier_rs #{name}"
      self.priority = priority || 0
      # Puma warns of any other thread that is there before it forks.
      thread_variable_set(:fork_safe, true)
    end

    # For one that the extension made, with no block. It must be the calling thread.
    def adopt(name, &work)
      self.priority = 0
      thread_variable_set(:fork_safe, true)
      perform(name, true, work)
    end

    private

    def perform(name, quiet, work)
      # It may run before its creator has named it.
      self.name = "vernier_rs #{name}"
      Labels.set(nil) if Fiber[Labels::KEY]
      Thread.handle_interrupt(Object => :immediate) { work.call }
    rescue Exception # rubocop:disable Lint/RescueException
      raise unless quiet
    end
  end
  private_constant :BackgroundThread
end
