# frozen_string_literal: true

require "fiddle"

# Calls that a C extension might make.
module Libc
  PROF = Signal.list.fetch("PROF")

  class << self
    def usleep(microseconds, gvl:) = call("usleep", [Fiddle::TYPE_INT], microseconds, gvl:)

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

    private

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
