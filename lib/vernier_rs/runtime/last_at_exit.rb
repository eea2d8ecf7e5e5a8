# frozen_string_literal: true

module VernierRs
  # Runs a block after all the other +at_exit+ blocks, even older ones. Classic Sinatra and
  # minitest/autorun run the whole program in theirs.
  #
  # Ruby runs the newest first, and can only add to that end. So this waits until the oldest has
  # begun, and adds the block then.
  module LastAtExit
    class << self
      # Call from an +at_exit+ block.
      def run(&work)
        oldest = pending.reverse.find { |block| RubyVM::InstructionSequence.of(block) }
        oldest ? run_after(oldest, &work) : yield
      end

      # Whether any block of the program's has yet to run.
      def others_pending?
        files = pending.filter_map { |block| block.source_location&.first }
        files.any? { |file| !file.b.start_with?(__dir__.b) }
      end

      private

      def pending = Native.pending_at_exit.grep(Proc)

      # The same code may run earlier, as another block. So #run looks again.
      #
      # The TracePoint stays on. On Ruby 4.0, one that disables itself frees a list that is in use:
      # https://github.com/ruby/ruby/pull/18184
      def run_after(block, &work)
        is_added = false
        trace = TracePoint.new(:b_call, :call) do
          at_exit { run(&work) } unless is_added
          is_added = true
        end
        trace.enable(target: block)
      end
    end
  end
  private_constant :LastAtExit
end
