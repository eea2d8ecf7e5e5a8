# frozen_string_literal: true

require "fiddle"

# Calls that a C extension might make.
module Libc
  PROF, URG = Signal.list.fetch_values("PROF", "URG")

  class << self
    def usleep(microseconds, gvl:) = call("usleep", [Fiddle::TYPE_INT], microseconds, gvl:)

    # Gives the system back what malloc keeps free in its arenas. Only glibc can.
    def trim
      call("malloc_trim", [Fiddle::TYPE_SIZE_T], 0)
    rescue Fiddle::DLError
      nil
    end

    def glibc? = !trim.nil?

    def block_sigprof
      call("pthread_sigmask", [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP, Fiddle::TYPE_VOIDP],
           0, [1 << (PROF - 1)].pack("Q").ljust(128, "\0"), nil)
    end

    # The address of a signal's handler: 0 for the default action, and 1 to ignore it.
    def handler(signal = PROF)
      action = "\0".b * 256
      sigaction(signal, nil, action)
      action.unpack1("J")
    end

    def reset(signal) = sigaction(signal, "\0".b * 256, nil)

    # Installs a harmless C function as the handler, and returns its address.
    def take_sigprof
      Fiddle::Handle::DEFAULT["getpid"].tap do |address|
        sigaction(PROF, [address].pack("J").ljust(256, "\0"), nil)
      end
    end

    def execv(*command)
      pointers = command.map { |word| Fiddle::Pointer["#{word}\0"] }
      call("execv", [Fiddle::TYPE_VOIDP, Fiddle::TYPE_VOIDP],
           pointers.first, [*pointers.map(&:to_i), 0].pack("J*"))
    end

    # The names of the process's threads, on macOS.
    def mach_thread_names
      task = Fiddle::Pointer.new(Fiddle::Handle::DEFAULT["mach_task_self_"])[0, 4].unpack1("l")
      list = [0].pack("J")
      count = [0].pack("L")
      call("task_threads", [Fiddle::TYPE_INT, *[Fiddle::TYPE_VOIDP] * 2], task, list, count)
      ports = Fiddle::Pointer.new(list.unpack1("J"))[0, 4 * count.unpack1("L")].unpack("l*")
      ports.map { |port| mach_thread_name(port) }
    end

    private

    # Flavor 5 is THREAD_EXTENDED_INFO, which has 28 words and ends with the name.
    def mach_thread_name(port)
      info = "\0".b * 112
      call("thread_info", [*[Fiddle::TYPE_INT] * 2, *[Fiddle::TYPE_VOIDP] * 2],
           port, 5, info, [28].pack("L"))
      info.unpack1("@48Z64")
    end

    def sigaction(*arguments)
      call("sigaction", [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP, Fiddle::TYPE_VOIDP],
           *arguments)
    end

    def call(name, types, *arguments, gvl: true)
      Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], types, Fiddle::TYPE_INT, need_gvl: gvl)
                      .call(*arguments)
    end
  end
end
