# frozen_string_literal: true

require_relative "../vernier_rs"
require_relative "listener/recording"

module VernierRs
  # Keeps a socket open for the whole of a program, through its forks. The extension answers what
  # needs no Ruby code, and calls #serve on a new thread for the rest.
  module Listener
    @folder = @registration = nil

    class << self
      # A program that can't listen is told why, and goes on.
      def start
        return if @folder

        @folder = Native.socket_folder
        VmCheck.before_listening
        @roots = Roots.describe(Roots.working_directory)
        Request.notes_start = Windows.fetchable = true
        Native.serve_with(self, BackgroundThread)
        listen
      rescue Error => e
        complain(e)
      end

      def serve(session)
        Thread.current.adopt("session") do
          answer(session)
        rescue StandardError, ScriptError, NoMemoryError => e
          session.say(:error, e.message)
        end
      end

      private

      def listen(*)
        Supervisor.unregister(@registration)
        Supervisor.register(@registration = Object.new, policy)
        Native.listen(@folder, @roots)
      rescue Error => e
        complain(e)
      end

      # A dump still works while Ruby waits for the other threads to end.
      def policy
        stop = Native.method(:stop_listening)
        Supervisor::Policy.new(
          exit_stage: :finalizer, before_exit: stop, before_sudden_exit: stop,
          before_unhook: Native.method(:refuse_sessions),
          exit_cancelled: method(:listen), after_fork: method(:listen)
        )
      end

      def complain(error) = Stderr.warn("process #{Process.pid} isn't listening: #{error.message}")

      def answer(session)
        request = session.request
        case request[:command]
        when "record" then return Recording.new(session, **request[:recording]).run
        when "window" then Recording.deliver(session) { window.snapshot }
        when "heap" then Recording.deliver(session) { VernierRs.heap_snapshot }
        end
        session.say(:end, "")
      end

      def window
        Windows.newest or
          raise Error, "it keeps no window: start it with window:, --window or slower_than"
      end
    end
  end
  private_constant :Listener
end
