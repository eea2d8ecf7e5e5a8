# frozen_string_literal: true

require "objspace"

# Other users of the allocation hook, and memory that only the VM's roots hold. A part of Hazards.
module HeapHazards
  # For a process with no other Ractor: any allocation hook beside one crashes Ruby 3.4.
  WITHOUT_RACTORS = %i[trace_objects finalize].freeze

  Kept = Class.new

  # A finalizer that sees its own object would keep it for ever.
  def self.finalizer(held) = proc { held }

  private

  # The large Strings bring malloc near its limit, so that the tracing's own hook collects.
  # Some versions of ZJIT tell no hook of `new`, but each tells of `clone`.
  def trace_objects
    tracker = VernierRs::HeapTracker.new.collect
    kept = ObjectSpace.trace_object_allocations do
      Array.new(2000) { String.new(capacity: 10_000) && Kept.new.clone }
    end
    known = kept.count { tracker.stack_idx(_1) }
    raise "the tracker knows #{known} of #{kept.size} objects" if known.zero?
  ensure
    tracker&.lock
  end

  def finalize
    Array.new(200) { ObjectSpace.define_finalizer(Object.new, HeapHazards.finalizer(Kept.new)) }
    snapshot_heap
  end
end
