# frozen_string_literal: true

require_relative "stack_table/views"

module VernierRs
  # Stacks, stored once each as a tree of indexes: a stack is a frame and a parent stack, and a
  # frame is a function and a line. The extension defines the readers, which give nil for an index
  # that is out of range.
  class StackTable
    # A view of one stack.
    def stack(index)
      raise ArgumentError, "a stack's index must be an Integer (got #{index.inspect})" unless index.is_a?(Integer)

      Stack.new(self, index) if stack_frame_idx(index)
    end

    # The index of a stack and those of its parents, leaf first.
    def full_stack(index)
      Enumerator.produce(index) { |child| stack_parent_idx(child) }.take_while(&:itself) if stack_frame_idx(index)
    end

    # Lines like Kernel#caller's. As there, a C function takes the place of its caller.
    def backtrace(index)
      frames = stack(index)&.frames or return
      place = ":0"
      frames.reverse.map do |frame|
        path = func_path(frame.func.idx)
        place = "#{path}:#{frame.line}" unless path.empty?
        "#{place}:in '#{frame.label}'"
      end.reverse
    end

    # Every column of the three tables.
    def to_h
      {
        stack_table: columns(stack_count, parent: :stack_parent_idx, frame: :stack_frame_idx),
        frame_table: columns(frame_count, func: :frame_func_idx, line: :frame_line_no),
        func_table: columns(func_count, name: :func_name, filename: :func_filename, first_line: :func_first_lineno)
      }
    end

    def inspect = "#<#{self.class} #{stack_count} stacks, #{frame_count} frames, #{func_count} funcs>"

    private

    def columns(count, readers)
      readers.transform_values { |reader| Array.new(count) { |index| public_send(reader, index) } }
    end

    def initialize_copy(_)
      raise TypeError, "a StackTable can't be copied; use convert to move stacks between tables"
    end
  end
end
