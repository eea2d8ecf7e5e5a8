# frozen_string_literal: true

module VernierRs
  # A lock that, unlike a Mutex, works in a trap. The holder must keep interrupts back.
  class Baton
    def initialize
      @rest = Queue.new([true])
      @holder = nil
    end

    # True in a trap or a hook that has come in the middle of this thread's turn.
    def mine? = @holder.equal?(Thread.current)

    def hold
      taken = @rest.pop
      @holder = Thread.current
      yield
    ensure
      if taken
        @holder = nil
        @rest << taken
      end
    end
  end
  private_constant :Baton
end
