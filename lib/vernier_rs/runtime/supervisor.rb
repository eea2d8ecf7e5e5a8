# frozen_string_literal: true

require_relative "clock"
require_relative "interception"
require_relative "last_at_exit"
require_relative "thread_freezer"

module VernierRs
  # The one place that reacts to +fork+, +exit+, +exit!+, +exec+ and Process.daemon. A client
  # registers a Policy, and needs no hook of its own.
  #
  #   Client                In a forked child       At exit                 At exit!, exec, daemon
  #   autorun               starts again            saves, :last            saves
  #   a Flusher             starts again            flushes, :last          flushes
  #     in a job's fork                             gives its parent the period, and drops a heap
  #   the flight recorder   starts at next request  waits for its file      waits for its file
  #   a collector with out  is inert                is stopped, :finalizer  saves, :sudden
  #   the listener          starts again            closes, :finalizer      closes
  #   a client's recording  is dropped              is sent, :last          is sent
  module Supervisor
    # [exit_stage]     When +before_exit+ is called in a normal exit. +:last+ is after every at_exit
    #                  block, and also before the other ways out. +:finalizer+ is after Ruby has
    #                  ended the other threads. +:sudden+ is only before the other ways out.
    #                  Nil is never.
    # [at_exit]        Is called from an ordinary at_exit block, if older ones have yet to run.
    # [before_exit]    Saves what the client has.
    # [save_at_once]   Is tried first at +exit!+, and must not wait. Returns whether it saved.
    # [await_exit]     Waits for what +at_exit+ or +before_exit+ began, once every client has begun.
    #                  Gets the time of that, so that the waits run side by side.
    # [exit_cancelled] Gets what +before_exit+ returned, after a failed +exec+ or in a new daemon.
    # [before_fork]    Is called in the parent.
    # [after_fork]     Is called in the child.
    # [before_unhook]  Is called just before Ruby removes its hooks, ahead of the finalizers.
    # [before_sudden_exit] Tells a +:finalizer+ client of the other ways out. It must not wait.
    Policy = Data.define(:exit_stage, :before_exit, :exit_cancelled, :after_fork, :before_unhook,
                         :before_sudden_exit, :at_exit, :await_exit, :before_fork,
                         :save_at_once) do
      def initialize(exit_stage:, before_exit:, **others)
        super(**members.to_h { [_1, nil] }, exit_stage:, before_exit:, **others)
      end
    end

    @policies = {}.compare_by_identity
    @inherited = []
    @armed = {}

    class << self
      def register(client, policy)
        @policies[client] = policy
        if policy.exit_stage != :finalizer || policy.before_sudden_exit
          Interception.wrap_process_methods
          Interception.wrap_thread_methods
        end
        arm(:last) { await_last_stage }
        arm(:at_exit) { tell_of_older_blocks } if policy.at_exit
      end

      def unregister(client) = @policies.delete(client)

      # The extension calls the next five, from its stand-ins for Ruby's methods.

      # A client may start another, which is then told too.
      def before_fork
        told = @policies.values
        told.each { |policy| policy.before_fork&.call }
        (@policies.values - told).each { |policy| policy.before_fork&.call }
      end

      def after_fork
        @inherited = @policies.keys
        @policies.values.each { |policy| policy.after_fork&.call } # rubocop:disable Style/HashEachMethods
      end

      # The process exits when this ends, however it ends.
      def before_exit_bang(status)
        uninterrupted do
          tell_of_sudden_exit
          policies = due_at(:last, :sudden)
          next if policies.empty?

          Native.commit_to_exit(status)
          ThreadFreezer.briefly { policies.reject! { |policy| policy.save_at_once&.call } }
          ThreadFreezer.freeze_others if policies.any?
          stop(policies)
        end
      end

      # For +exec+ and Process.daemon. It fills +stopped+, since an interrupt may follow.
      def before_replace(stopped)
        uninterrupted do
          stopped.concat(tell_of_sudden_exit, stop(policies_at(:last, :sudden)))
        end
      end

      def exit_cancelled(stopped)
        stopped.reverse_each { |policy, state| policy.exit_cancelled&.call(state) }
      end

      private

      # A block that runs later may register another client, and so arm its stage again.
      def arm(stage, &)
        return if @armed[stage]

        @armed[stage] = true
        at_exit(&)
      end

      def tell_of_older_blocks
        @armed[:at_exit] = false
        return unless LastAtExit.others_pending?

        policies = due_at(:last).select(&:at_exit).each { |policy| policy.at_exit.call }
        await(policies)
      end

      def await_last_stage
        return run_last_stage if policies_at(:last, :finalizer).empty?

        LastAtExit.run { run_last_stage }
      end

      def run_last_stage
        @armed[:last] = false
        stop(due_at(:last))
      ensure
        Native.note_exit
        policies_at(:finalizer).each { |policy| policy.before_unhook&.call }
      end

      # The last stage is still armed if tracing was turned off while it waited.
      def run_finalizer_stage(_object_id)
        stop(due_at(:finalizer, *(:last if @armed[:last])))
      end

      # Newest first.
      def policies_at(*stages)
        @policies.values.reverse.select { |policy| stages.include?(policy.exit_stage) }
      end

      # The intermediate process of a double fork has only its parent's set-up to record, and a
      # server may kill it if it lingers. So it saves nothing for the clients that it inherited.
      def due_at(*stages)
        @inherited.each { |client| unregister(client) } if Native.intermediate_process?
        policies_at(*stages)
      end

      def tell_of_sudden_exit
        @policies.values.select(&:before_sudden_exit).map { [_1, _1.before_sudden_exit.call] }
      end

      def stop(policies)
        policies.map { |policy| [policy, policy.before_exit.call] }
      ensure
        await(policies)
      end

      def await(policies)
        began = Clock.seconds
        policies.each { |policy| policy.await_exit&.call(began) }
      end

      # Under a fiber scheduler, waiting would let the thread's other fibers run.
      def uninterrupted(&) = Native.masking { Fiber.blocking(&) }
    end

    Native.supervisor = self
    arm(:last) { await_last_stage }
    ObjectSpace.define_finalizer(@policies, method(:run_finalizer_stage))
  end
  private_constant :Supervisor
end
