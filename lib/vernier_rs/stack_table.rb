# frozen_string_literal: true

require_relative "stack_table/reading"

module VernierRs
  # Stacks, stored once each as a tree of indexes: a stack is a frame and a parent stack, and a
  # frame is a function and a line. The extension defines the readers, which give nil for an index
  # that is out of range.
  class StackTable
    include StackReading

    private

    def initialize_copy(_)
      raise TypeError, "a StackTable can't be copied; use convert to move stacks between tables"
    end
  end
end
