# frozen_string_literal: true

require_relative "threads"

module VernierRs
  # Runs the self-tests of the VM's private layouts, before anything relies on them. The extension
  # decides each capability from their outcomes.
  module VmCheck
    VARIABLE = "VERNIER_RS_INCREMENTAL_WALK"

    @is_walk_decided = @has_tried_fibers = false

    # A JIT may be turned on in mid-profile, and the extension has no other way to hear of it.
    module JitWatch
      def enable(...) = super.tap { VmCheck.note_jits }
    end

    class << self
      def before_start
        try_fibers unless @has_tried_fibers
        decide_on_incremental_walk unless @is_walk_decided
        note_jits
      end

      # A fiber has no storage for the test to find until something is in it.
      def before_listening
        before_start
        _, name = Threads.group_and_name(Thread.current)
        Fiber.new(blocking: true, storage: { vernier_rs: true }) { Native.try_threads(name) }.resume
      end

      def capabilities
        raise Error, "ask from the main Ractor" unless Ractor.current == Ractor.main

        before_listening
        Native.try_heap
        Native.why_capabilities_are_off.transform_values(&:nil?)
      end

      # Right for a capability that needs no self-test, and for any other once its test has run.
      def capable?(name) = Native.why_capabilities_are_off.fetch(name).nil?

      def note_jits = Native.note_jits(*%i[YJIT ZJIT].map { jit(_1)&.enabled? || false })

      private

      def jit(name) = (RubyVM.const_get(name) if RubyVM.const_defined?(name, false))

      # Where frames can be read, they show whether YJIT has run in them.
      def try_fibers
        Native.try_fibers(Threads.group_and_name(Thread.current).first)
        watched = capable?(:jit_lines) ? %i[ZJIT] : %i[YJIT ZJIT]
        watched.each { |name| jit(name)&.singleton_class&.prepend(JitWatch) }
        @has_tried_fibers = true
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
