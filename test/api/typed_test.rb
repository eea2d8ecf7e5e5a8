# frozen_string_literal: true

require "test_helper"
require "rbs"

# Calls the whole public API in the ways that its signatures allow. `rake test:types` runs this file
# under RBS's runtime checker.
class TypedTest < ProfilerTest
  def test_flushing
    results = []
    collector = VernierRs::Collector.new(:wall, window: 1)
    flusher = VernierRs::Flusher.new(collector, interval: 60, pattern: path("p.json"),
                                                on_flush: results.method(:<<))
    flusher.run { flusher.pause.resume && (results << collector.flush) }

    assert_equal 2, results.size
    assert_match(/not running/, flusher.inspect)
    pyroscope =
      VernierRs::Pyroscope.new(url: "http://127.0.0.1:4040", app: :shop, tags: { region: "eu" })

    assert_match(/4040.*4040/, "#{pyroscope} #{pyroscope.inspect}")
  end

  def test_every_public_method_has_a_signature
    declarations = Dir["#{ROOT}/sig/**/*.rbs"].flat_map do |file|
      RBS::Parser.parse_signature(File.read(file)).last
    end
    signed = declarations.flat_map { |declaration| signed_methods(declaration) }

    public_modules(VernierRs).each do |owner|
      defined = owner.instance_methods(false) + owner.singleton_methods(false)
      defined -= Data.define.singleton_methods

      assert_empty defined.grep_v(/__RBS_TEST/).map { |method| "#{owner}::#{method}" } - signed
    end
  end

  def test_recording
    result = VernierRs.run(mode: :custom) do |collector|
      collector.sample
      collector.record_interval(:job, "name") { collector.inspect }
      collector.add_marker(name: "now", start: collector.current_time, finish: nil,
                           phase: VernierRs::Marker::Phase::INSTANT)
    end
    VernierRs.start_profile(interval: 100)

    assert_equal [%w[job now], :wall],
                 [result.main_thread[:markers].map { _1[1] }, VernierRs.stop_profile.meta[:mode]]
    assert_equal %i[incremental whole fallback], VernierRs.stack_walks.keys
    assert_same result, VernierRs::Error.new("failed", result:).result
  end

  def test_reading_a_result
    result = VernierRs.trace { Thread.new { sleep 0.02 }.join }
    %i[meta threads stack_table _stack_table hooks pid started_at end_time elapsed_seconds inspect
       to_firefox to_gecko to_cpuprofile to_pprof to_collapsed to_html to_markdown total_samples
       total_unique_samples].each { |reader| refute_nil result.public_send(reader) }
    weights = 0
    result.each_sample { |_stack, weight| weights += weight }

    assert_equal result.total_weights, weights
    assert_same result, result.write(out: StringIO.new, format: :firefox)
  end

  def test_files_and_verniers_output_classes
    result = VernierRs.profile(out: path("p.json")) { first_work(0.02) }
    parsed = VernierRs::ParsedProfile.read_file(path("p.json"))
    twice = VernierRs::Result.merge([result, VernierRs::Result.load(path("p.json"))])
    thread = parsed.main_thread
    fronts = %i[Firefox Cpuprofile Markdown Top FileListing].map { VernierRs::Output.const_get(_1) }

    assert_equal 2 * result.total_weights, twice.total_weights
    assert_equal [result.main_thread[:weights]] * 2, [thread.weights, thread[:weights]]
    refute_empty thread.stack_table.backtrace(thread.samples.first)
    fronts.product([result, parsed]).each do |front, profile|
      refute_empty front.new(profile).output
    end
    assert_equal "a.rb", VernierRs::Output::FilenameFilter.new.call(File.expand_path("a.rb"))
  end

  def test_reading_a_stack_table
    table = VernierRs::StackTable.new
    stack = table.stack(table.current_stack(0))
    %i[finalize stack_count frame_count func_count to_h inspect].each do |reader|
      refute_nil table.public_send(reader)
    end
    %i[stack_parent_idx func_name func_filename func_path func_absolute_path func_first_lineno
       backtrace].each do |reader|
      refute_nil table.public_send(reader, 1)
    end

    assert_equal [stack.leaf_frame, stack.leaf_frame_idx, stack.idx],
                 [stack[0], stack.each.first.idx, table.convert(table, stack.idx)]
    stack.each_frame do |frame|
      assert_includes stack.to_s, "#{frame.func.name} at #{frame.filename}"
    end
  end

  def test_explaining
    result = VernierRs.profile do
      VernierRs.with_labels({ "a" => 1 }, b: 2) { Thread.new { spin(0.2) }.tap { spin(0.2) }.join }
    end
    part = result.select(thread: Thread.current, labels: { a: 1 })

    assert_equal %i[running gc native gvl_wait blocked cpu_wait],
                 part.time_breakdown(thread: nil).keys
    assert_equal({ a: "1", b: "2" }, part.gvl_blame.first[:labels])
  end

  needs :heap_snapshot
  def test_heap_snapshot
    result = VernierRs.heap_snapshot(out: StringIO.new, format: :pprof, metadata: { a: 1 })

    assert_operator result.holders.sum { _1[:bytes] }, :<=, result.total_bytes
    assert_operator result.memory[:rss], :>, 0
  end

  needs :lock_holders
  def test_waits
    lock = Mutex.new
    holder = parked_thread("holder") { lock.synchronize { sleep(0.2) } }
    wait = VernierRs.profile { lock.lock }.waits.find { _1[:kind] == :lock }

    assert_equal holder.object_id, wait[:holders].first[:thread]
  end

  def test_the_middleware
    middleware = VernierRs::Middleware.new(->(_) { [204, {}, []] })

    statuses = ["", "vernier"].map { |query| middleware.call({ "QUERY_STRING" => query }).first }
    assert_equal([204, 200], statuses)
    assert_equal 1, VernierRs.profile(hooks: %i[rails activesupport]) { nil }.hooks.size
  end

  def test_memory
    result = VernierRs.trace_retained do |collector|
      @kept = collector.pause.resume.drain.resume.snapshot
    end
    tracker = VernierRs::HeapTracker.track { @kept = _1.drain.collect.inspect }
    detector = VernierRs::MemoryLeakDetector.start_thread(collect_time: 0, hooks: :memory_usage)
    %i[stack_table data allocated_objects freed_objects].each do |reader|
      refute_nil tracker.public_send(reader)
    end

    assert_equal result.total_bytes, result.by_class.each_value.sum { _1[:bytes] }
    assert_equal tracker.stack_idx(@kept), tracker.stack(@kept).idx
    assert_equal :retained, detector.result.meta[:mode]
    assert_operator VernierRs.memory_rss, :>, 0
  end

  private

  def public_modules(owner)
    inner = owner.constants(false).map { |name| owner.const_get(name) }.grep(Module)
    [owner, *inner.flat_map { |each| public_modules(each) }]
  end

  def signed_methods(member, outer = nil)
    name = [outer, member.respond_to?(:new_name) ? member.new_name : member.name].compact.join("::")
    member.respond_to?(:members) ? member.members.flat_map { signed_methods(_1, name) } : [name]
  end
end
