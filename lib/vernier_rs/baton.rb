# frozen_string_literal: true

module VernierRs
  # A lock that, unlike a Mutex, works in a trap. The holder must keep interrupts back.
  #
  # The first thread in the line has it. Joining the line is one step, so a trap can always tell.
  class Baton
    def initialize
      @line = []
    end

    # True in a trap or a hook that has come while this thread has it, or waits for it.
    def mine? = @line.include?(Thread.current)

    def hold
      is_outermost = !mine?
      @line << Thread.current if is_outermost
      sleep 0.001 until @line.first.equal?(Thread.current)
      yield
    ensure
      @line.delete(Thread.current) if is_outermost
    end
  end
  private_constant :Baton
end
