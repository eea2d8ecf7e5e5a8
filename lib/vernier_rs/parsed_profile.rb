# frozen_string_literal: true

require "json"
require_relative "../vernier_rs"

module VernierRs
  # A Firefox Profiler document as plain data, with each thread's own tables. Result.load is faster,
  # and gives more.
  class ParsedProfile
    # Reads whatever Result.load does. Another format is converted first.
    def self.read_file(path)
      Source.read(path, Source::LIMIT) do |bytes|
        result = Native.parse(bytes, Source::LIMIT, nil)
        own = Native.unpack_json(bytes, Source::LIMIT)&.then { JSON.parse(_1, max_nesting: false) }
        new(own && !own.key?("shared") ? own : JSON.parse(result.to_firefox, max_nesting: false))
      end
    end

    attr_reader :data

    def initialize(data)
      @data = data
    end

    def threads = @threads ||= data.fetch("threads").map { |thread| Thread.new(thread) }

    def main_thread = threads.find(&:main_thread?)

    def inspect = "#<#{self.class} #{threads.size} threads>"

    # One entry of the document's threads.
    class Thread
      attr_reader :data

      def initialize(data)
        @data = data
      end

      def stack_table = @stack_table ||= StackTable.new(data)

      def main_thread? = data["isMainThread"] || false

      def samples = data.dig("samples", "stack")

      def weights = data.dig("samples", "weight") || Array.new(samples.size, 1)

      # Reads like a thread of a Result: <tt>thread[:samples]</tt>.
      def [](name) = public_send(name)
    end

    # A thread's tables, with the readers of VernierRs::StackTable.
    class StackTable
      include StackReading

      attr_reader :strings

      def initialize(thread)
        @stacks, @frames, @funcs, @strings =
          thread.values_at("stackTable", "frameTable", "funcTable", "stringArray")
      end

      def stack_count = @stacks["frame"].size

      def frame_count = @frames["func"].size

      def func_count = @funcs["name"].size

      def stack_parent_idx(index) = cell(@stacks["prefix"], index)

      def stack_frame_idx(index) = cell(@stacks["frame"], index)

      def frame_func_idx(index) = cell(@frames["func"], index)

      def frame_line_no(index) = cell(@frames["line"], index)

      def func_name_idx(index) = cell(@funcs["name"], index)

      def func_filename_idx(index) = cell(@funcs["fileName"], index)

      def func_name(index) = cell(strings, func_name_idx(index))

      def func_filename(index) = cell(strings, func_filename_idx(index))
      alias func_path func_filename

      def func_first_lineno(index) = cell(@funcs["lineNumber"], index)

      private

      def cell(column, index) = (column[index] if index&.between?(0, column.size))
    end
  end
end
