# frozen_string_literal: true

require_relative "interception"

module VernierRs
  # Tells observers of the process's forks and of its end, whichever way that comes.
  #
  # An observer has +follow_fork+, called in the child; +leaving+; and +staying+, which gets what
  # +leaving+ returned if the process goes on, as after Process.daemon or an exec that failed.
  module Lifecycle
    # Ruby's hook for every kind of fork.
    module Forks
      def _fork = super.tap { |pid| Lifecycle.follow_fork if pid.zero? }
    end

    @observers = {}.compare_by_identity
    @awaits_exit = false

    class << self
      def observe(observer)
        @observers[observer] = true
        install unless Process.singleton_class.include?(Forks)
        return if @awaits_exit

        @awaits_exit = true
        at_exit do
          # An at_exit block that runs later may bring another observer.
          @awaits_exit = false
          leaving
        end
      end

      def forget(observer) = @observers.delete(observer)

      def follow_fork = @observers.dup.each_key { |observer| observer.__send__(:follow_fork) }

      def leaving
        @observers.keys.reverse.map { |observer| [observer, observer.__send__(:leaving)] }
      end

      def staying(states)
        states.reverse_each { |observer, state| observer.__send__(:staying, state) }
      end

      private

      def install
        Interception.observe_exits(self)
        Process.singleton_class.prepend(Forks)
      end
    end
  end
  private_constant :Lifecycle
end
