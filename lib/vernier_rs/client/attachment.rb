# frozen_string_literal: true

require "socket"

module VernierRs
  module Client
    # One request to a listening process, and its replies.
    class Attachment
      # Nothing listens on that socket any more.
      Stale = Class.new(Error)

      # Seconds. A process describes itself without Ruby's help, and so at once.
      GREETING_TIMEOUT = 3
      HEARTBEAT = 1
      LONGEST_HEADING = 32

      # The JSON in which it last described itself.
      attr_reader :process

      attr_reader :pid

      # Closes it afterwards.
      def self.open(*arguments)
        attachment = new(*arguments)
        yield attachment
      ensure
        attachment&.close
      end

      def initialize(pid, path, command, recording = {})
        @pid = pid
        @socket = connect(path)
        request = { version: Native.protocol_version, command:, recording: }
        write("#{Native.generate_json(request)}\n")
        greet
        @heartbeat = Thread.new { sleep(HEARTBEAT) while write(".") } if command == :record
      rescue Error
        close
        raise
      end

      # Yields the kind and the bytes of each, with a profile as a whole, up to the last. +timeout+
      # is in seconds, for each.
      def each_reply(timeout: nil)
        parts = "".b
        loop do
          kind, bytes = read(timeout)
          case kind
          when "end" then return
          when "process" then @process = bytes
          when "part" then parts << bytes
          when "profile" then yield kind, parts.slice!(0..)
          else yield kind, bytes
          end
        end
      end

      # A trap may call it.
      def ask_to_stop = write("s")

      def close
        @heartbeat&.kill
        @socket&.close
      end

      private

      def connect(path)
        socket = Socket.new(:UNIX, :STREAM)
        socket.connect_nonblock(Socket.sockaddr_un(path))
        socket
      rescue SystemCallError => e
        socket&.close
        is_stale = (e in Errno::ECONNREFUSED | Errno::ENOENT | Errno::ENOTSOCK)
        raise is_stale ? Stale : Error, "can't reach process #{pid}: #{e.class.new.message}"
      end

      def greet
        kind, @process = read(GREETING_TIMEOUT)
        facts = Native.parse_json(@process) if kind == "process"
        fail_with("its reply makes no sense") unless facts in { pid: ^(pid), parent: Integer }
      end

      # False once it is closed. The replies say why.
      def write(text)
        @socket.write_nonblock(text, exception: false)
      rescue SystemCallError, IOError
        false
      end

      def read(timeout)
        @socket.timeout = timeout
        heading = @socket.gets(LONGEST_HEADING) or raise EOFError
        /\A(?<kind>[a-z]+) (?<size>\d{1,9})\n\z/ =~ heading or fail_with("its reply makes no sense")
        bytes = @socket.read(size.to_i).to_s
        raise EOFError if bytes.size < size.to_i

        kind == "error" ? fail_with(bytes.force_encoding("UTF-8")) : [kind, bytes]
      rescue IO::TimeoutError
        fail_with("no answer in #{timeout} s; it may be stopped, or out of file descriptors")
      rescue EOFError, SystemCallError
        fail_with("it closed the connection, as if it had been killed")
      end

      def fail_with(reason) = raise(Error, "process #{pid}: #{reason}")
    end
  end
end
