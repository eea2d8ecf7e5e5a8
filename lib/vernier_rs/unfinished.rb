# frozen_string_literal: true

module VernierRs
  # Running collectors that have somewhere to write. Any that the program never stops is written as
  # it exits.
  module Unfinished
    @collectors = {}.compare_by_identity

    class << self
      def add(collector) = @collectors[collector] = true

      def delete(collector) = @collectors.delete(collector)

      # Ruby removes its hooks after the at_exit blocks, and a retained profile can't outlive a
      # sweep that it doesn't see. A collection now leaves room enough to put the next one off.
      def prepare
        Native.note_exit
        GC.start if @collectors.keys.any? { |collector| collector.__send__(:retained?) }
      end

      def save(*)
        @collectors.dup.each_key do |collector|
          collector.stop if collector.__send__(:recording?)
        rescue Error => e
          warn "vernier_rs: #{e.message}"
        end
      end
    end

    at_exit { prepare }

    # A finalizer runs after every at_exit block, so the program still has its turn to stop them.
    ObjectSpace.define_finalizer(@collectors, method(:save))
  end
  private_constant :Unfinished
end
