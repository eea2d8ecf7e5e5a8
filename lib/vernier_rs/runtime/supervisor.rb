# frozen_string_literal: true

require_relative "interception"
require_relative "last_at_exit"
require_relative "thread_freezer"

module VernierRs
  # The one place that reacts to +fork+, +exit+, +exit!+, +exec+ and Process.daemon. A client
  # registers a Policy, and needs no hook of its own.
  #
  #   Client                In a forked child       At exit                 At exit!, exec, daemon
  #   autorun               starts again            saves, :last            saves
  #   a Flusher             starts again            flushes, :at_exit       flushes
  #   the flight recorder   starts at next request  waits for its file      waits for its file
  #   a collector with out  is inert                is stopped, :finalizer  is lost
  #   the listener          starts again            closes, :finalizer      closes
  #   a client's recording  is dropped              is sent, :last          is sent
  module Supervisor
    # [exit_stage]     When +before_exit+ is called in a normal exit. +:at_exit+ is an ordinary
    #                  at_exit block, +:last+ is after all of those, and +:finalizer+ is after Ruby
    #                  has ended the other threads. The first two also hear of the other ways out.
    # [before_exit]    Saves what the client has.
    # [exit_cancelled] Gets what +before_exit+ returned, after a failed +exec+ or in a new daemon.
    # [after_fork]     Is called in the child.
    # [before_unhook]  Is called just before Ruby removes its hooks, ahead of the finalizers.
    # [before_sudden_exit] Tells a +:finalizer+ client of the other ways out. It must not wait.
    Policy = Data.define(:exit_stage, :before_exit, :exit_cancelled, :after_fork, :before_unhook,
                         :before_sudden_exit) do
      def initialize(exit_stage:, before_exit:, **others)
        super(**members.to_h { [_1, nil] }, exit_stage:, before_exit:, **others)
      end
    end

    SUDDEN_EXIT_STAGES = %i[at_exit last].freeze

    @policies = {}.compare_by_identity
    @inherited = []
    @armed = {}
    @is_forked = @is_exiting = false

    class << self
      def register(client, policy)
        @policies[client] = policy
        if SUDDEN_EXIT_STAGES.include?(policy.exit_stage) || policy.before_sudden_exit
          Interception.wrap_process_methods
        end
        arm(policy.exit_stage == :at_exit ? :at_exit : :last)
      end

      def unregister(client) = @policies.delete(client)

      # A process that forks for each job can't wait for retries as each child exits.
      def child_exiting? = @is_forked && @is_exiting

      # The extension calls the next four, from its stand-ins for Ruby's methods.

      def after_fork
        @is_forked = true
        @is_exiting = false
        @inherited = @policies.keys
        @policies.values.each { |policy| policy.after_fork&.call } # rubocop:disable Style/HashEachMethods
      end

      # The process exits when this ends, however it ends.
      def before_exit_bang(status)
        uninterrupted do
          tell_of_sudden_exit
          policies = due_at(*SUDDEN_EXIT_STAGES)
          next if policies.empty?

          Native.commit_to_exit(status)
          ThreadFreezer.freeze_others
          stop(policies)
        end
      end

      # For +exec+ and Process.daemon. It fills +stopped+, since an interrupt may follow.
      def before_replace(stopped)
        uninterrupted do
          stopped.concat(tell_of_sudden_exit, stop(policies_at(*SUDDEN_EXIT_STAGES)))
        end
      end

      def exit_cancelled(stopped)
        @is_exiting = false
        stopped.reverse_each { |policy, state| policy.exit_cancelled&.call(state) }
      end

      private

      # A block that runs later may register another client, and so arm its stage again.
      def arm(stage)
        return if @armed[stage]

        @armed[stage] = true
        at_exit { stage == :last ? await_last_stage : run_stage(stage) }
      end

      def await_last_stage
        return run_last_stage if policies_at(:last, :finalizer).empty?

        LastAtExit.run { run_last_stage }
      end

      def run_last_stage
        run_stage(:last)
      ensure
        Native.note_exit
        policies_at(:finalizer).each { |policy| policy.before_unhook&.call }
      end

      def run_stage(stage)
        @armed[stage] = false
        stop(due_at(stage))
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
        @is_exiting = true
        policies.map { |policy| [policy, policy.before_exit.call] }
      end

      # Under a fiber scheduler, waiting would let the thread's other fibers run.
      def uninterrupted(&) = Native.masking { Fiber.blocking(&) }
    end

    Native.supervisor = self
    arm(:last)
    ObjectSpace.define_finalizer(@policies, method(:run_finalizer_stage))
  end
  private_constant :Supervisor
end
