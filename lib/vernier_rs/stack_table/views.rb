# frozen_string_literal: true

module VernierRs
  class StackTable
    # A table and an index into it. Two views of the same row are equal.
    class View
      attr_reader :stack_table, :idx

      def initialize(stack_table, idx)
        @stack_table = stack_table
        @idx = idx
      end

      def ==(other)
        other.instance_of?(self.class) && other.idx == idx && other.stack_table.equal?(stack_table)
      end
      alias eql? ==

      def hash = [self.class, idx].hash

      def inspect = "#<#{self.class} #{self}>"
    end
    private_constant :View

    # A method, block or file body.
    class Func < View
      def label = stack_table.func_name(idx)
      alias name label

      def filename = stack_table.func_filename(idx)

      def to_s = "#{label} at #{filename}"
    end

    # A line of a Func. The line is 0 when it isn't known.
    class Frame < View
      def func = Func.new(stack_table, stack_table.frame_func_idx(idx))

      def label = func.label
      alias name label

      def filename = func.filename

      def line = stack_table.frame_line_no(idx)
      alias lineno line

      def to_s = line.to_i.zero? ? func.to_s : "#{func}:#{line}"
    end

    # Frames, leaf first.
    class Stack < View
      def frames
        stack_table.full_stack(idx).map do |node|
          Frame.new(stack_table, stack_table.stack_frame_idx(node))
        end
      end

      def each(&) = frames.each(&)
      alias each_frame each

      def [](depth) = frames[depth]

      def leaf_frame_idx = stack_table.stack_frame_idx(idx)

      def leaf_frame = Frame.new(stack_table, leaf_frame_idx)

      def to_s = frames.join("\n")
    end
  end
end
