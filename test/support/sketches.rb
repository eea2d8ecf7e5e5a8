# frozen_string_literal: true

# Writes profiles with known figures.
module Sketches
  CATEGORIES = %i[running blocked stalled gc].freeze

  # Each thread has samples of a stack, a weight and perhaps a state. A stack is
  # "name@file:line;...", root first. The first thread is the main one. Returns the file's name.
  def sketch(name, threads, interval: 1.0, pid: 1)
    meta = { product: "sketch", interval:, startTime: 1e12,
             categories: %w[Other Idle Stalled GC].map { { name: _1 } } }
    entries = threads.each_with_index.map do |(thread, samples), index|
      { name: thread, pid:, tid: 100 + index, isMainThread: index.zero?,
        **Tables.new.fill(samples, interval) }
    end
    File.write(path(name), JSON.generate(meta:, threads: entries))
    name
  end

  # One thread's. Each sample has rows of its own, which a reader must take as the same.
  class Tables
    def initialize
      @strings = []
      @tables = Hash.new do |tables, name|
        tables[name] = Hash.new { |columns, column| columns[column] = [] }
      end
    end

    def fill(samples, interval)
      time = 0
      samples.each do |stack, weight, state = :running|
        add(:samples, stack: add_stack(stack, state), weight:, time:)
        time += weight * interval
      end
      add(:samples, stack: 0, weight: 0, time:)
      { stringArray: @strings, **@tables }
    end

    private

    def add_stack(stack, state)
      stack.split(";").reduce(nil) do |prefix, frame|
        name, file, line = frame.match(/\A(.*?)(?:@(.*):(\d+))?\z/m).captures
        func = add(:funcTable,
                   name: string(name), fileName: string(file || "<cfunc>"), lineNumber: file && 1)
        frame_index = add(:frameTable, func:, line: line&.to_i)
        add(:stackTable, frame: frame_index, prefix:, category: CATEGORIES.index(state))
      end
    end

    def string(text) = (@strings << text).size - 1

    def add(table, row) = row.map { |column, value| @tables[table][column] << value }.first.size - 1
  end
end
