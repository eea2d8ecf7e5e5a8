# frozen_string_literal: true

require "io/nonblock"
require "socket"

module VernierRs
  module CLI
    # Makes this process stand in for a command: the command gets its signals, and it stops when the
    # command does. The extension's <tt>os/relay.rs</tt> has the reasons for the witness.
    module Relay
      # A signal that is sent to vernier-rs by name must not reach the witness.
      WITNESS_NAME = "signal witness"

      class << self
        # The block spawns the command. Returns a thread whose value is the command's last status.
        def start
          Native.take_signals
          socket, witness = start_witness
          command = yield
          Native.start_relay(command, witness, socket.fileno)
          Thread.new { wait_for(command, witness) }
        ensure
          socket&.close
        end

        private

        def start_witness
          ours, theirs = UNIXSocket.pair.each { |socket| socket.nonblock = false }
          witness = fork do
            ours.close
            rename_process
            Native.witness_signals(theirs.fileno)
          ensure
            exit!
          end
          theirs.close
          [ours, witness]
        end

        def rename_process
          Process.setproctitle(WITNESS_NAME)
          File.write("/proc/self/comm", WITNESS_NAME)
        rescue SystemCallError
          nil
        end

        def wait_for(command, witness)
          while (status = Process.wait2(command, Process::WUNTRACED).last).stopped?
            Native.stop_with(status.stopsig)
          end
          status
        ensure
          Native.finish_relay
          Process.kill(:KILL, witness)
          Process.wait(witness)
        end
      end
    end
  end
end
