# frozen_string_literal: true

require "test_helper"

class StackTableTest < ProfilerTest
  def test_a_stack_that_comes_again_is_told_from_others_like_it
    table = VernierRs::StackTable.new
    body = proc { def where(table, far) = far ? table.current_stack : stack_here(table) } # rubocop:disable Lint/NestedMethodDefinition
    kinds = %i[Cart Till].map { self.class.const_set(_1, Class.new(&body)) }
    kinds.each { |kind| kind.define_method(:stack_here) { _1.current_stack } }
    seen = Array.new(8) do
      GC.start(full_mark: false)
      kinds.product([true, false]).map { |kind, far| kind.new.where(table, far) }
    end

    assert_equal [1, 4], [seen.uniq.size, seen.first.uniq.size]
  end

  def test_evaluated_code_that_takes_anothers_place_has_its_own_line
    table = VernierRs::StackTable.new
    lines = (1..300).map do |line|
      GC.start(full_mark: (line % 50).zero?)
      stack = eval("table.current_stack", binding, "page.erb", line) # rubocop:disable Style/EvalWithLocation
      Integer(table.backtrace(stack).first[/:(\d+)/, 1])
    end

    assert_equal [*1..300], lines
  end

  READERS = %i[stack_parent_idx stack_frame_idx frame_func_idx frame_line_no func_name
               func_filename func_path func_absolute_path func_first_lineno stack full_stack
               backtrace].freeze

  def self.singleton_stack(table) = table.current_stack

  def table = @table ||= VernierRs::StackTable.new

  def test_a_frame_has_its_method_file_and_line
    frame = table.stack(table.current_stack).leaf_frame

    assert_equal ["StackTableTest##{__method__}", __FILE__, __LINE__ - 2, __LINE__ - 3],
                 [frame.label, frame.filename, frame.line, table.func_first_lineno(frame.func.idx)]
    assert_equal "StackTableTest.singleton_stack",
                 table.stack(self.class.singleton_stack(table))[0].label
  end

  def test_the_same_stack_has_the_same_index_and_an_offset_drops_frames
    whole, again, cut = [0, 0, 2].map { |offset| table.current_stack(offset) }

    assert_equal whole, again
    assert_equal table.full_stack(whole)[2], cut
    assert_raises(ArgumentError) { table.current_stack(-1) }
  end

  def test_a_backtrace_places_a_c_function_at_its_caller
    lines = table.backtrace(catch { table.current_stack })

    assert_includes lines, "#{__FILE__}:#{__LINE__ - 2}:in 'Kernel#catch'"
  end

  def test_convert_copies_one_stack
    index = table.current_stack
    nested(5) { table.current_stack }
    other = VernierRs::StackTable.new
    copy = other.convert(table, index)

    assert_equal table.backtrace(index), other.backtrace(copy)
    assert_equal table.full_stack(index).size, other.stack_count
    assert_equal [copy, index, nil],
                 [other.convert(table, index), table.convert(table, index),
                  other.convert(table, 1 << 40)]
  end

  def test_an_index_out_of_range_gives_nil
    table.current_stack

    READERS.product([-1, 1_000_000, 2**70]) do |reader, index|
      assert_nil table.public_send(reader, index), reader
    end
  end

  def test_to_h_has_every_column
    stack = table.stack(table.current_stack)
    stacks, frames, funcs = table.to_h.values_at(:stack_table, :frame_table, :func_table)
    frame = stacks[:frame][stack.idx]

    assert_equal table.full_stack(stack.idx)[1], stacks[:parent][stack.idx]
    assert_equal [stack[0].label, stack[0].line],
                 [funcs[:name][frames[:func][frame]], frames[:line][frame]]
    assert_equal [table.func_count] * 3, funcs.values_at(:name, :filename, :first_line).map(&:size)
  end

  def test_code_that_is_gone_outlives_minor_collections_while_young_and_major_ones_when_old
    VernierRs.profile { nil } # until then, every collection is taken for a major one
    run = lambda do |file, code|
      RubyVM::InstructionSequence.compile("->(table) { #{code} }", file).eval.call(table)
    end
    indexes = Array.new(30) do |number|
      run.call("gone_#{number}.rb", "table.current_stack").tap do
        GC.start(full_mark: number % 10 == 9)
        50.times { run.call("other.rb", "nil") }
      end
    end

    assert_equal Array.new(30) { "gone_#{_1}.rb" },
                 indexes.map { table.backtrace(_1).first[/\A[^:]+/] }
  end

  def test_code_that_is_gone_keeps_its_name
    code = "def brief(table) = table.current_stack"
    index = Class.new { class_eval(code, "brief.rb", 1) }.new.brief(table)
    GC.verify_compaction_references(expand_heap: true, toward: :empty)

    assert_match(/^brief\.rb:1:in '.*#brief'$/, table.backtrace(index).join("\n"))
  end
end
