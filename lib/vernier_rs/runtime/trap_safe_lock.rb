# frozen_string_literal: true

module VernierRs
  # A reentrant lock that, unlike a Mutex, works in a trap. The owner must keep interrupts back.
  #
  # All locks share one queue, and a lock's first entry there is its owner. Adding or removing an
  # entry is one step, so a trap can always tell whether its thread has an entry.
  class TrapSafeLock
    # Entries are compared by identity, which runs no Ruby code.
    class Entry
      attr_reader :lock, :thread

      def initialize(lock)
        @lock = lock
        @thread = Thread.current
      end
    end

    QUEUE = [] # rubocop:disable Style/MutableConstant

    # True in a trap or a hook that came while this thread held any lock, or waited for one. It must
    # then not wait for another thread, which may want the same lock.
    def self.any_owned? = QUEUE.dup.any? { |entry| entry.thread.equal?(Thread.current) }

    def owned? = entries.any? { |entry| entry.thread.equal?(Thread.current) }

    def synchronize
      entry = Entry.new(self) unless owned?
      QUEUE << entry if entry
      wait_for_turn
      yield
    ensure
      QUEUE.delete(entry) if entry
    end

    private

    def entries = QUEUE.dup.select { |entry| entry.lock.equal?(self) }

    # After a fork, the queue may have threads that aren't in this process.
    def wait_for_turn
      until (first = entries.first).thread.equal?(Thread.current)
        first.thread.alive? ? sleep(0.001) : QUEUE.delete(first)
      end
    end
  end
  private_constant :TrapSafeLock
end
