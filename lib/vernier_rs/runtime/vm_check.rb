# frozen_string_literal: true

require_relative "threads"

module VernierRs
  # Makes sure that this VM is one whose internals the extension knows, before anything is recorded.
  module VmCheck
    VARIABLE = "VERNIER_RS_INCREMENTAL_WALK"

    @is_walk_decided = false
    @knows_fibers = nil

    # ZJIT may be turned on in mid-profile, and the extension has no other way to hear of it.
    module ZjitWatch
      def enable(...) = super.tap { Native.note_zjit if enabled? }
    end

    class << self
      def before_start
        refuse_other_collectors
        # If this fails, no lock's owner is known, and no suspended fiber's wait.
        @knows_fibers = Native.knows_fibers?(own_group) if @knows_fibers.nil?
        decide_on_incremental_walk unless @is_walk_decided
        watch_zjit if defined?(RubyVM::ZJIT)
      end

      private

      def own_group = Threads.group_and_name(Thread.current).first

      def watch_zjit
        RubyVM::ZJIT.enabled? ? Native.note_zjit : RubyVM::ZJIT.singleton_class.prepend(ZjitWatch)
      end

      # MMTk lacks the GC events and statistics that the extension reads.
      def refuse_other_collectors
        name = GC.config[:implementation] if GC.respond_to?(:config)
        return if name.nil? || name == "default"

        raise Error, "vernier_rs needs Ruby's default garbage collector, and this one is #{name}"
      end

      # A stack that is too deep to tell leaves the decision to the next start.
      def decide_on_incremental_walk
        outcomes = ENV.fetch(VARIABLE, nil) == "0" ? [false] : compare_walks
        return if outcomes.include?(nil)

        Native.incremental_walk = outcomes.all?
        @is_walk_decided = true
      end

      # Compares an incremental walk with a whole one under each kind of frame that it must read.
      def compare_walks
        outcomes = [Native.walks_agree?]
        compare = -> { outcomes << Native.walks_agree? } # locals that have moved to the heap
        compare.call
        [1, 2].each_entry { compare.call } # a C method, and a block
        "a".match(/a/) { compare.call } # $~, which displaces the method entry
        outcomes << Native.walks_agree?
      end
    end
  end
  private_constant :VmCheck
end
