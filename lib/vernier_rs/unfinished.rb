# frozen_string_literal: true

module VernierRs
  # Running collectors that have somewhere to write. Any that the program never stops is written as
  # it exits.
  module Unfinished
    @collectors = {}.compare_by_identity

    class << self
      def add(collector) = @collectors[collector] = true

      def delete(collector) = @collectors.delete(collector)

      def save(*)
        @collectors.dup.each_key do |collector|
          collector.stop if collector.__send__(:recording?)
        rescue Error => e
          warn "vernier_rs: #{e.message}"
        end
      end
    end

    # A finalizer runs after every at_exit block, so the program still has its turn to stop them.
    ObjectSpace.define_finalizer(@collectors, method(:save))
  end
  private_constant :Unfinished
end
