# frozen_string_literal: true

require_relative "stack_table"
require_relative "runtime/vm_check"

module VernierRs
  # Remembers where each new object was allocated, until it is freed. The extension defines the
  # rest.
  #
  # [collect] watches new objects and frees. It keeps none of them alive.
  # [drain]   watches only frees.
  # [lock]    stops watching for good, and keeps the remaining objects alive as long as the tracker.
  class HeapTracker
    def self.new(stack_table = StackTable.new)
      VmCheck.before_start
      with_table(stack_table)
    end

    # Tracks the block, and returns the locked tracker.
    def self.track(&) = new.tap { |tracker| tracker.track(&) }

    # Collects during the block, locks, and returns the block's value.
    def track
      collect
      yield self
    ensure
      lock
    end

    # Where +object+ was allocated, or nil if it isn't tracked.
    def stack(object) = stack_idx(object)&.then { |index| stack_table.stack(index) }

    def inspect
      "#<#{self.class} allocated_objects=#{allocated_objects} freed_objects=#{freed_objects}>"
    end
  end
end
