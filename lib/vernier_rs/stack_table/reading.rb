# frozen_string_literal: true

require_relative "views"

module VernierRs
  # What can be read from any table of stacks, given its counts and its columns.
  module StackReading
    # A view of one stack.
    def stack(index)
      unless index.is_a?(Integer)
        raise ArgumentError, "a stack's index must be an Integer (got #{index.inspect})"
      end

      StackTable::Stack.new(self, index) if stack_frame_idx(index)
    end

    # The index of a stack and those of its parents, leaf first.
    def full_stack(index)
      return unless stack_frame_idx(index)

      Enumerator.produce(index) { |child| stack_parent_idx(child) }.take_while(&:itself)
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
        func_table: columns(func_count, name: :func_name, filename: :func_filename,
                                        first_line: :func_first_lineno)
      }
    end

    def inspect
      "#<#{self.class} #{stack_count} stacks, #{frame_count} frames, #{func_count} funcs>"
    end

    private

    def columns(count, readers)
      readers.transform_values { |reader| Array.new(count) { |index| public_send(reader, index) } }
    end
  end
  private_constant :StackReading
end
