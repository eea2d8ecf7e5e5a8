# frozen_string_literal: true

require "test_helper"

# A heap snapshot of memory that no constant or variable of the program holds.
class HeapRootsTest < ProfilerTest
  all_need :heap_snapshot

  # Each way to hold memory, and how its path begins.
  HOLDERS = {
    "ObjectSpace.define_finalizer(Object, closure)" => "(finalizers) / block",
    "Object.new.then { ObjectSpace.define_finalizer(_1, closure([_1, text])) }" =>
      "(finalizers) / block",
    "at_exit(&closure)" => "(at_exit blocks) / block",
    "trap(:USR1, closure)" => "(trap handlers) / block",
    "trap(:USR2, Handler.new(text))" => "(trap handlers) / Handler / .rows",
    "TracePoint.new(:class, &closure).enable" => "(TracePoints) / TracePoint / block",
    "TracePoint.new(:call, &closure).enable(target: method(:idle))" =>
      "(TracePoints) / TracePoint / block",
    "set_trace_func(closure)" => "(TracePoints) / block",
    "Ractor.current[:cache] = text" => "Ractor.current[:cache] / String",
    "Ractor.current.send(text)" => "(the main Ractor) / String",
    "$block = proc { nil }; @rows = text" => "main / Object / @rows",
    "$stderr = Handler.new(text)" => "$stderr / Handler / .rows",
    "KEY = text.to_sym" => "KEY / Symbol",
    "Handler.define_method(text.to_sym) { nil }" => "(permanent Symbols) /"
  }.freeze

  PRELUDE = <<~RUBY
    Handler = Struct.new(:rows) { def call(*) = nil; def write(*) = nil }
    def text = "x" * 20_000_000
    def closure(rows = text) = proc { rows }
    def idle = nil
  RUBY

  def output_of(source)
    JSON.parse(succeeded(run_script(PRELUDE + source, "-W0", "-robjspace", "-rjson")).out)
  end

  # The holder is made on a thread that ends, so that no stack has a stale word of it.
  def top_path(holder)
    output_of(<<~RUBY).join(" / ")
      Thread.new { eval(#{holder.dump}, TOPLEVEL_BINDING.dup); nil }.join
      GC.start
      puts VernierRs.heap_snapshot.holders.first[:path].to_json
    RUBY
  end

  def test_each_of_the_vms_roots_is_named_for_what_the_program_did
    found = HOLDERS.to_h { |holder, start| [holder, top_path(holder)[0, start.size]] }

    assert_equal HOLDERS, found
  end

  def test_the_profiler_holds_only_what_nothing_else_does
    kept = "VernierRs.const_set(:KEPT, text)"

    assert_equal "(the profiler) / String", top_path(kept)
    assert_match(/\A\(at_exit blocks\)/, top_path("at_exit(&closure(#{kept}))"))
  end

  def test_the_totals_are_object_spaces
    counted, snapshot = output_of(<<~RUBY)
      def text = "x" * 1_000_000
      def small(number) = ["a\#{number}".to_sym, number * 1e300, (2**70) + number, Object.new]
      #{HOLDERS.keys.grep_v(/set_trace_func/).join("\n")}
      20_000.times { |number| ObjectSpace.define_finalizer(Kernel, closure(small(number))) if number % 20 == 0 }
      5000.times { |number| Object.new.then { ObjectSpace.define_finalizer(_1, closure([_1, small(number)])) } }
      Ractor.current[:small] = Array.new(5000) { small(_1) }
      CLASSES = Array.new(500) { Class.new { attr_reader :a; def b = @a = "c" }.tap { _1.new.b } }
      WEAK = ObjectSpace::WeakKeyMap.new.tap { |map| CLASSES.each { map[_1] = small(1) } }
      FIBERS = Array.new(20) { Fiber.new { small(2).then { Fiber.yield } }.tap(&:resume) }
      VernierRs.heap_snapshot
      3.times { GC.start }
      counted = [GC.stat(:heap_live_slots), ObjectSpace.count_objects_size[:TOTAL]]
      result = VernierRs.heap_snapshot
      puts [counted, [result.by_class.values.sum { _1[:objects] }, result.total_bytes]].to_json
    RUBY

    counted.zip(snapshot) { |expected, actual| assert_in_epsilon expected, actual, 0.002 }
  end
end
