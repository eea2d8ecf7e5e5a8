# frozen_string_literal: true

require "socket"

module VernierRs
  module Client
    # Has listeners put back the sockets that were removed. See src/remote/doorbell.rs.
    module Doorbells
      TABLE = "/proc/net/unix"
      ROW = %r{ @(?<name>(?<folder>/.*)/(?<pid>\d{1,9})\.\h{4})$}

      # The seconds to wait for all of them. A stopped process never answers.
      PATIENCE = 1

      class << self
        # Rings for one process, or for all. A listener hangs up once its socket is in place.
        def ring(pid = nil)
          calls = names(pid).filter_map { connect(_1) }
          deadline = now + PATIENCE
          calls.each { _1.wait_readable([deadline - now, 0].max) }
        ensure
          calls&.each(&:close)
        end

        private

        def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

        def names(pid)
          folders = Native.socket_folders.map { File.expand_path(_1).b }
          rows = File.binread(TABLE).each_line.filter_map { ROW.match(_1) }
          rows.select! { _1[:pid].to_i == pid } if pid
          rows.select { searched?(File.expand_path(_1[:folder]).b, folders) }.map { _1[:name] }.uniq
        rescue SystemCallError
          []
        end

        # A default folder that was removed isn't among those that the search found.
        def searched?(folder, folders)
          return true if folders.include?(folder)

          user = folder[%r{/vernier_rs-(\d+)\z}, 1]
          user && !ENV.key?("VERNIER_SOCKET_DIR") && [0, user.to_i].include?(Process.euid)
        end

        def connect(name)
          socket = Socket.new(:UNIX, :STREAM)
          socket.connect_nonblock(Socket.sockaddr_un("\0".b + name))
          socket
        rescue SystemCallError
          socket&.close
          nil
        end
      end
    end
  end
end
