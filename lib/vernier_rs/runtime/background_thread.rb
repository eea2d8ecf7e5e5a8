# frozen_string_literal: true

require_relative "interception"
require_relative "labels"

module VernierRs
  # One of the gem's own Ruby threads. A profile leaves its waits out. It is in neither Thread.list
  # nor any ThreadGroup of the program's, so the program can't join, count or kill it by mistake.
  #
  # The thread inherits neither its creator's labels nor its mask of interrupts, with which Ruby
  # would wait for it at exit.
  class BackgroundThread < Thread
    GROUP = ThreadGroup.new

    Native.own_thread_class = self

    class << self
      def current? = Thread.current.is_a?(self)

      # Starts a thread that an exception ends quietly, without reaching whoever joins it.
      def quiet(name, priority: nil, &work) = new(name, priority:, quiet: true, &work)
    end

    def initialize(name, priority: nil, quiet: false, &work)
      Interception.wrap_thread_methods
      Native.masking { super() { perform(name, quiet, work) } }
      set_apart(name)
      self.priority = priority || 0
    end

    # Sets up a thread that the extension made with no block. Call on that thread.
    def adopt(name, &work)
      self.priority = 0
      perform(name, true, work)
    end

    private

    def set_apart(name) # rubocop:disable Naming/AccessorMethodName
      GROUP.add(self)
    rescue ThreadError
      nil # The program has enclosed or frozen its group.
    ensure
      self.name = "vernier_rs #{name}"
    end

    def perform(name, quiet, work)
      # The thread may run before its creator has set it apart.
      set_apart(name)
      Labels.set(nil) if Fiber[Labels::KEY]
      Thread.handle_interrupt(Object => :immediate) { work.call }
    rescue Exception # rubocop:disable Lint/RescueException
      raise unless quiet
    end
  end
  private_constant :BackgroundThread
end
