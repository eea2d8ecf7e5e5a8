# frozen_string_literal: true

require "test_helper"

# Each heap is a new process's, since the test runner's has whatever other tests left.
class HeapSnapshotTest < ProfilerTest
  all_need :heap_snapshot

  MB = 1_000_000

  # Runs the source, and then takes a snapshot. The source may take "before.json" on its way.
  def snapshot_of(source, *flags)
    File.write(path("app.rb"), "#{source}\nVernierRs.heap_snapshot(out: 'heap.json')")
    @out = succeeded(run_ruby(*flags, "-W0", "-rvernier_rs", "-robjspace", "app.rb")).out
    VernierRs::Result.load(path("heap.json"))
  end

  def large_paths(result)
    result.holders.select { _1[:bytes] > 1.5 * MB }.map { _1[:path] } - [["(classes and methods)"]]
  end

  def report(*arguments) = succeeded(vernier_rs(*arguments)).out

  def test_paths_use_the_programmers_names
    result = snapshot_of(<<~RUBY)
      def text = "x" * 2_000_000
      def closure(buffer) = -> { buffer }
      module Audit
        LOG = text
        SECRET = text
        private_constant :SECRET
        autoload :Never, "/no/such/file"
        @log = text
        @@log = text
      end
      Pair = Struct.new(:left, :right)
      Point = Data.define(:x)
      $log = text
      PAIR, POINT = Pair.new(1, text), Point.new(text)
      BARE = BasicObject.new.instance_eval { @body = ::Object.new.send(:text); self }
      HOOKS = { on_save: closure(text) }
      QUEUE = Queue.new << text
      FIBER = Fiber.new { (Thread.current[:own] = text) && Fiber.yield }.tap(&:resume)
      { "a" => -> { Thread.current[:local] = text }, "b" => -> { Fiber[:stored] = text },
        "c" => -> { Thread.current.thread_variable_set(:var, text) }, "d" => -> { text } }
        .each { |name, work| Thread.new { kept = work.call; sleep }.name = name }
      Thread.pass until (Thread.list - [Thread.main]).all?(&:stop?)
    RUBY

    # A stale word on a thread's stack may lead straight to a value.
    table = %r{(fiber storage|thread variables) / Hash / }
    paths = large_paths(result).map { _1.join(" / ").sub(table, "") }

    assert_equal <<~TEXT.lines(chomp: true).sort, paths.sort
      Audit::LOG / String
      Audit::SECRET / String
      Audit / @log / String
      Audit / @@log / String
      $log / String
      PAIR / Pair / .right / String
      POINT / Point / .x / String
      BARE / BasicObject / @body / String
      HOOKS / Hash / [:on_save] / block at app.rb:2 / buffer / String
      QUEUE / Thread::Queue / String
      FIBER / Fiber / [:own] / String
      thread a / [:local] / String
      thread b / [:stored] / String
      thread c / [:var] / String
      thread d / stack / String
      (threads' VM stacks, as reserved)
    TEXT
  end

  def test_a_crowd_and_a_linked_list_are_a_row_each_and_sizes_are_object_spaces
    result = snapshot_of(<<~RUBY)
      Receipt = Struct.new(:text)
      Link = Struct.new(:rest)
      CACHE = 300_000.times.to_h { [_1, Receipt.new("x" * 20)] }
      LIST = 300_000.times.reduce(nil) { |rest, _| Link.new(rest) }
      GC.start
      puts ObjectSpace.memsize_of_all, CACHE.sum { |_, receipt| [receipt, receipt.text].sum { ObjectSpace.memsize_of(_1) } } + ObjectSpace.memsize_of(CACHE)
    RUBY
    all, cached = @out.split.map(&:to_i)
    cache, list, *rest = result.holders

    assert_equal [%w[CACHE Hash Receipt], cached, 600_001], cache.values_at(:path, :bytes, :objects)
    assert_equal [%w[LIST Link .rest Link], { "Link" => 12 * MB }], list.values_at(:path, :classes)
    assert_operator rest.first[:bytes], :<, 3 * MB
    assert_in_delta all, result.total_bytes, 0.05 * all
    assert_equal [:heap, 300_000], [result.meta[:mode], result.by_class["Receipt"][:objects]]
    assert_match(/600,001 +CACHE \(Hash\) → 300,000 Receipt$/, report("view", "heap.json"))
  end

  def test_what_two_holders_share_is_counted_once_on_the_shorter_path
    result = snapshot_of(<<~RUBY)
      def fill = Array.new(50_000) { "x" * 100 }.then { |items| [items, { deep: items.map(&:itself) }] }
      NEAR, FAR = fill
    RUBY

    assert_equal [%w[NEAR Array String]], large_paths(result)
    assert_includes 50_000..75_000, result.by_class["String"][:objects]
    assert_match(/NEAR \(Array\) → 50,000 String, 9\d% shared/, report("view", "heap.json"))
  end

  def test_one_leak_among_many_like_objects_is_found
    result = snapshot_of(<<~RUBY)
      Subscriber = Struct.new(:events)
      ALL = Array.new(500) { Subscriber.new([]) }
      20_000.times { ALL[77].events << ("x" * 500) }
    RUBY

    assert_equal %w[ALL Array Subscriber .events Array String], result.holders.first[:path]
  end

  def test_no_strings_contents_and_no_key_but_a_symbol_reach_a_file
    result = snapshot_of(<<~RUBY)
      USERS = { "token-1" => "hunter2" * 500_000, 4242424242 => "y" * 3_000_000 }
    RUBY
    texts = [File.read(path("heap.json")), Zlib.gunzip(result.to_pprof), result.to_html]

    assert_equal %w[USERS Hash String], result.holders.first[:path]
    texts.each { refute_match(/token-1|hunter2|4242424242/, _1.b) }
  end

  def test_beside_a_retained_collector_a_holder_has_the_lines_that_allocated
    result = snapshot_of(<<~RUBY)
      VernierRs::Collector.new(:retained, sample_rate: 0.1).tap { $collector = _1 }.start
      def innocent = "x" * 500
      KEPT = Array.new(20_000) { innocent }
    RUBY
    site = result.holders.first[:allocated_at].max_by { _1[:bytes] }

    assert_equal ["app.rb", 2], site.values_at(:file, :line)
    assert_in_delta result.holders.first[:bytes], site[:bytes], 0.15 * site[:bytes]
    assert_includes report("view", "heap.json"), "20,000 String, allocated at app.rb:2"
  end

  def test_a_diff_ranks_what_grew_and_not_what_is_large
    snapshot_of(<<~RUBY)
      STEADY, LOG, IDS, OLD = "x" * 30_000_000, +"", [1], Array.new(10_000) { "x" * 200 }
      VernierRs.heap_snapshot(out: "before.json")
      LOG << ("x" * 6_000_000)
      400_000.times { IDS << _1 }
      OLD.clear
    RUBY
    diff = JSON.parse(report("diff", "--json", "before.json", "heap.json"))
    rows = diff["holders"].select { _1["change"].abs > MB }

    assert_equal ["LOG (String)", "IDS (Array)", "OLD (Array) → 10,000 String"],
                 rows.map { _1["name"] }
    assert_equal [true, true, false], rows.map { _1["change"].positive? }
    assert_operator diff.dig("summary", "growth", "rss"), :>, 0
  end

  def test_small_constants_do_not_seem_to_grow_when_the_heap_does_and_the_rows_add_up
    snapshot_of(<<~RUBY)
      400.times { Object.const_set("Table\#{_1}", "x" * 20_000) }
      VernierRs.heap_snapshot(out: "before.json")
      LEAK = "x" * 150_000_000
    RUBY
    diff = JSON.parse(report("diff", "--json", "before.json", "heap.json"))

    assert_equal ["LEAK (String)"], diff["holders"].filter_map { _1["name"] if _1["change"] > MB }
    assert_equal diff.dig("summary", "total", "change"), diff["holders"].sum { _1["change"] }
  end

  def test_it_merges_and_converts_like_any_result
    result = snapshot_of('KEPT = "x" * 5_000_000')
    twice = VernierRs::Result.merge([result, result])
    from_pprof = VernierRs::Result.load(StringIO.new(result.to_pprof))

    assert_equal [2 * result.holders.first[:bytes], 2 * result.memory[:rss]],
                 [twice.holders.first[:bytes], twice.memory[:rss]]
    assert_equal result.by_class, from_pprof.by_class
    [result.to_html, result.to_markdown, result.to_collapsed, report("view", "--tree", "heap.json")]
      .each { assert_includes _1, "KEPT (String)" }
    assert_match(/in heap mode/, assert_raises(VernierRs::Error) { from_pprof.holders }.message)
  end

  def test_the_second_format_version_is_read_by_every_release
    result = VernierRs::Result.load("#{ROOT}/test/fixtures/v2-heap.json")
    holder = result.holders.first

    assert_equal [%w[KEPT Array String], 3], [holder[:path], holder.dig(:allocated_at, 0, :line)]
    assert_equal result.memory[:rss], result.memory.except(:rss).values.sum
  end

  def test_run_takes_one_as_each_process_ends
    program = "KEPT = 'x' * 10_000_000; Process.wait(fork { $own = 'y' * 9_000_000 })"
    flags = %w[--heap-snapshot -o heap.json --]
    summary = succeeded(vernier_rs("run", *flags, RbConfig.ruby, "-e", program)).err
    holders = VernierRs::Result.load(path("heap.json")).holders.first(2)

    assert_equal [["KEPT", 20], ["$own", 9]], holders.map { [_1[:path].first, _1[:bytes] / MB] }
    assert_match(/KEPT holds 20.0 MB summed over 2 processes.*^RSS .*KEPT \(2 String\)/m, summary)
    assert_match(/--heap-snapshot must be off while the profile is flushed/,
                 vernier_rs("run", "--flush-interval", "5", *flags, "true").err)
  end
end
