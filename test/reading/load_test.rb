# frozen_string_literal: true

require "test_helper"
require "pathname"

class LoadTest < ProfilerTest
  FIXTURES = "#{ROOT}/test/fixtures".freeze

  GO_PROGRAM = <<~GO
    package main
    import ("os"; "runtime"; "runtime/pprof"; "time")
    var kept [][]byte
    func main() {
      runtime.MemProfileRate = 1
      cpu, _ := os.Create("cpu.out")
      pprof.StartCPUProfile(cpu)
      for start := time.Now(); time.Since(start) < time.Second; {}
      pprof.StopCPUProfile()
      for range 100 { kept = append(kept, make([]byte, 4096)) }
      runtime.GC()
      heap, _ := os.Create("heap.out")
      pprof.WriteHeapProfile(heap)
    }
  GO

  def test_a_wall_profile_comes_back_whole
    metadata = { "build" => :seven, at: [1.5, nil] }
    result = VernierRs.profile(allocation_interval: 50, metadata:) do |collector|
      named_thread("other") { first_work(0.25) }.tap { second_work(0.25) }.join
      Fiber.new { Array.new(1000) { Object.new } && GC.start }.resume
      data = { "sql" => :select, big: 2**70, cause: { stack: collector.stack_table.current_stack } }
      collector.add_marker(name: "query", start: 5, finish: 9,
                           phase: VernierRs::Marker::Phase::INSTANT, data:)
    end

    assert_same_profile result, reloaded(result)
  end

  def test_a_heap_and_custom_samples_come_back_whole
    results = [VernierRs.trace_retained(sample_rate: 0.3) { @kept = Array.new(2000) { "x" * _1 } },
               VernierRs.profile(mode: :custom, &:sample)]
    results.each { |result| assert_same_profile result, reloaded(result) }
  end

  def test_writing_what_was_read_gives_the_same_file
    result = VernierRs.profile(hooks: :memory_usage) do |collector|
      collector.record_interval("job") { sleep 0.03 }
    end

    assert_equal firefox(result), firefox(reloaded(result))
  end

  def test_many_markers_whose_data_looks_like_the_files_own_tables
    table = { samples: { stack: [1], time: [2], weight: [3] } }
    [table, { list: [1], length: 1 }, { text: "}," }, { inner: { text: "}," } }].each do |data|
      result = VernierRs.profile(mode: :custom) do |collector|
        11_000.times do |at|
          collector.add_marker(name: "m#{at % 2}", start: at, finish: at, phase: at % 3 % 2, data:)
        end
      end

      assert_same_profile result, reloaded(result)
    end
  end

  def test_a_file_whose_markers_have_another_layout
    result = VernierRs.profile { |collector| collector.record_interval("job") { sleep 0.01 } }
    [->(table) { table.except("length") },
     ->(table) { table.except("length").merge("threadId" => [], "length" => 1) }]
      .each do |change|
        document = firefox(result).tap do |whole|
          whole["threads"].each { |one| one["markers"] = change.call(one["markers"]) }
        end

        assert_same_profile result, VernierRs::Result.load(StringIO.new(JSON.generate(document)))
      end
  end

  def test_format_version_3_still_opens
    period = VernierRs::Result.load("#{FIXTURES}/v3-period.json")
    clerks = period.threads.values.select { _1[:name] == "clerk" }

    assert_equal([["SELECT * FROM receipts"]] * 2,
                 clerks.map { |thread| markers(thread, "query").map { _1.last[:sql] }.uniq })
    assert_equal [41, { objects: 8000, bytes: 320_000 }],
                 [period.total_weights, period.by_class["Receipt"]]
    assert_equal ["clerk"] * 2, period.requests.map { _1[:name] }
    assert_includes VernierRs::ParsedProfile.read_file("#{FIXTURES}/v3-period.json")
                                            .threads.last.stack_table.strings, "Shop#sell"
  end

  def test_a_malloc_profile_of_format_version_3_still_opens
    result = VernierRs::Result.load("#{FIXTURES}/v3-malloc.json")

    assert_equal [:malloc, { "fiddle.so" => { objects: 3, bytes: 3_000_000 } }],
                 [result.meta[:mode], result.by_class]
  end

  def test_format_version_1_still_opens
    wall, heap = %w[v1-wall v1-retained].map { VernierRs::Result.load("#{FIXTURES}/#{_1}.json") }
    threads = wall.threads.values.map do |thread|
      [thread[:name], thread[:weights].sum, thread[:sample_categories].uniq, thread[:markers].size]
    end

    assert_equal 1, firefox(wall).dig("meta", "vernierRs", "formatVersion")
    assert_equal [:wall, 5000, { release: :first }],
                 wall.meta.values_at(:mode, :interval, :user_metadata)
    assert_equal [["shop.rb", 42, [BLOCKED], 6], ["clerk", 21, [RUNNING], 8]], threads
    assert_equal({ objects: 10, bytes: 400 }, wall.by_class["Receipt"])
    assert_equal [{ objects: 5, bytes: 200 }, 1.0],
                 [heap.by_class["Receipt"], heap.meta[:sample_rate]]
  end

  def test_format_version_1_keeps_its_labels_counters_and_exact_markers
    cpu = VernierRs::Result.load("#{FIXTURES}/v1-cpu.json")

    assert_equal [:cpu, 30, { late: 1 }], cpu.meta.values_at(:mode, :window, :dropped_samples)
    assert_in_delta 0.00058, cpu.meta[:flush][:cpu_seconds], 0.00001
    assert_equal([6, 0], %w[/orders /cart].map { cpu.select(labels: { route: _1 }).total_weights })
    assert_equal [16_920_576, 45_056], firefox(cpu).dig("counters", 0, "samples", "count").first(2)
    assert_includes markers(cpu.main_thread, "sale").first,
                    { kind: :cash, cents: 2**70, 7 => [1.5, nil] }
  end

  def test_verniers_file_gets_its_states_and_real_time
    result = VernierRs::Result.load("#{FIXTURES}/vernier-1.11.json")

    slept = seconds_in(result, "Kernel#sleep", state: BLOCKED, threads: [result.main_thread])
    assert_in_delta 0.1, slept, 0.015
    assert_in_delta 0.1, seconds_in(result, "Shop#count", state: RUNNING), 0.015
    assert_equal [:wall, { release: "first" }], result.meta.values_at(:mode, :user_metadata)
  end

  def test_verniers_interval_counts_a_wait_at_the_end
    [[["work", 2], ["Kernel#sleep", 98, :blocked]],
     [["Kernel#sleep", 100, :blocked]]].each do |samples|
      document = JSON.parse(File.read(path(sketch("p.json", { "main" => samples }))))
      document["meta"]["product"] = "Ruby/Vernier"
      thread = document["threads"].first
      thread["samples"].each_value(&:pop)
      thread["markers"] = { name: [0], startTime: [2], endTime: [50], phase: [1], data: [nil] }

      loaded = VernierRs::Result.load(StringIO.new(document.to_json))
      assert_equal [:wall, 500], loaded.meta.values_at(:mode, :interval)
    end
  end

  def test_gos_profiles_have_the_totals_that_go_finds
    File.write(path("main.go"), GO_PROGRAM)
    succeeded(run_command("go", "run", "main.go"))
    cpu, heap = %w[cpu.out heap.out].map { VernierRs::Result.load(path(_1)) }

    assert_equal [:cpu, 10_000, :retained],
                 [*cpu.meta.values_at(:mode, :interval), heap.meta[:mode]]
    assert_equal pprof_total("cpu.out", "-unit=ns", "-focus=^main.main$"),
                 (seconds_in(cpu, "main.main") * 1e9).round
    assert_equal pprof_total("heap.out", "-unit=B"), heap.total_bytes
  end

  def test_collapsed_stacks_may_name_files_and_lines
    File.write(path("stacks"), "{main};sell - shop.rb:4 3\n# a remark\n" \
                               "{main};operator new (x.cc:9) 2\n{main};a b\t1")
    samples = VernierRs::Result.load(path("stacks")).each_sample
    leaves = samples.map { |stack, weight| [stack[0].to_s, weight] }

    assert_equal [["sell at shop.rb:4", 3], ["operator new at x.cc:9", 2], ["a b at ", 1]], leaves
  end

  def test_collapsed_stacks_with_a_remark_that_ends_in_a_number_or_with_bare_carriage_returns
    ["# process 4711\na;b 1\na;c 2\n", "a;b 1\ra;c 2\r"].each do |text|
      assert_equal "a;b 1\na;c 2\n", VernierRs::Result.load(StringIO.new(text)).to_collapsed
    end
  end

  def test_how_a_file_was_saved_makes_no_difference
    result = VernierRs::Result.load("#{FIXTURES}/v1-wall.json")
    [JSON.pretty_generate(firefox(result)), result.to_collapsed].each do |text|
      ["\uFEFF#{text}", "\n\n#{text.gsub("\n", "\r\n\r\n")}", "\uFEFF#{text}".encode("UTF-16LE"),
       Zlib.gzip("\uFEFF#{text}"), Zlib.gzip(text[0, 50]) + Zlib.gzip(text[50..])].each do |variant|
        File.binwrite(path("p.pprof"), variant)

        loaded = VernierRs::Result.load(Pathname(path("p.pprof")))
        assert_equal result.total_weights, loaded.total_weights
      end
    end
    unzipped = VernierRs::Result.load(StringIO.new(Zlib.gunzip(result.to_pprof)))
    assert_equal result.total_weights, unzipped.total_weights
  end

  private

  def reloaded(result) = VernierRs::Result.load(path("p.json.gz").tap { result.write(out: _1) })

  def assert_same_profile(expected, actual)
    readers = %i[meta pid started_at end_time total_weights total_unique_samples]

    assert_equal(*[expected, actual].map { |result| readers.map { result.public_send(_1) } })
    spelled = [expected, actual].map do |result|
      result.threads.transform_values { spelled_out(result, _1) }
    end
    assert_equal(*spelled)
  end

  # With each stack's text for its index.
  def spelled_out(result, thread)
    spell = ->(index) { [result.stack(index).to_s, result.stack_table.backtrace(index)] }
    markers = thread[:markers].map do |*head, data|
      [head, data&.except(:cause), data&.dig(:cause, :stack)&.then(&spell)]
    end
    allocations = thread[:allocations].merge(samples: thread[:allocations][:samples].map(&spell))
    thread.merge(samples: thread[:samples].map(&spell), markers:,
                 sites: thread[:sites]&.transform_keys(&spell), allocations:)
  end
end
