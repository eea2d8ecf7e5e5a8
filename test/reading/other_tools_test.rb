# frozen_string_literal: true

require "test_helper"
require "support/protobuf"

# Files that other profilers, and the Firefox Profiler itself, have written.
class OtherToolsTest < ProfilerTest
  FIXTURES = "#{ROOT}/test/fixtures".freeze

  SPEEDSCOPE = File.read("#{FIXTURES}/speedscope.json")

  # A calls B and D, and both of those call C.
  AGGREGATED = {
    mode: :cpu, interval: 1e6 / 101, samples: 10,
    frames: { 2**40 => { name: "A", total_samples: 10, samples: 0, edges: { 2 => 7, 4 => 3 } },
              2 => { name: "B", file: "b.rb", total_samples: 7, samples: 2, edges: { 3 => 5 },
                     lines: { 8 => [7, 2] } },
              3 => { name: "C", total_samples: 8, samples: 8 },
              4 => { name: "D", total_samples: 3, samples: 0, edges: { 3 => 3 } } }
  }.freeze

  def test_our_own_profile_as_the_viewer_saves_it
    own, saved = %w[v1-wall viewer-70].map { VernierRs::Result.load("#{FIXTURES}/#{_1}.json") }

    %i[to_collapsed time_breakdown by_class elapsed_seconds].each do |reader|
      assert_equal own.public_send(reader), saved.public_send(reader)
    end
    parsed = VernierRs::ParsedProfile.read_file("#{FIXTURES}/viewer-70.json")
    assert_includes parsed.main_thread.stack_table.strings, "Shop#open"
  end

  def test_a_stretch_that_the_viewer_saved_is_only_as_long_as_that
    cut = VernierRs::Result.load("#{FIXTURES}/viewer-70-stretch.json")

    assert_in_delta 0.1, cut.elapsed_seconds
    assert_equal [30, 50], [cut.total_weights, cut.by_class.values.sum { _1[:objects] }]
  end

  def test_samplys_cpu_times_tell_running_from_blocked
    result = samply({ stack: [0, 0, 0, 1], timeDeltas: [1, 1, 1, 5], weight: [1, 1, 1, 5],
                      threadCPUDelta: [900, 1100, 1000, 0] })

    assert_equal [0.003, 0.005], result.time_breakdown.values_at(:running, :blocked)
    assert_equal [1e6, 2e6, 3e6, 8e6], result.main_thread[:timestamps]
    assert_equal "poll at libc.so.6", result.each_sample.to_a.last.first[0].to_s
  end

  # The first reading has CPU time from before the recording.
  def test_a_late_sample_keeps_its_time_unless_that_may_be_a_wait_elsewhere
    late = { stack: [0, 0, 0, 1], time: [1, 12, 13, 33], threadCPUDelta: [9e6, 11_000, 1000, 0] }
    times = ["macOS 15.2", "Arch Linux"].map do |oscpu|
      result = samply(late, oscpu:)
      assert_match(/^Samples +4 collected/, view(result.to_firefox))
      result.time_breakdown.values_at(:running, :blocked).map { _1.round(6) }
    end

    assert_equal [[0.013, 0.02], [0.013, 0.001]], times
  end

  def test_samples_that_come_early_add_no_wait
    early = { stack: [0] * 20, timeDeltas: [0.1] * 20, threadCPUDelta: [100] * 20 }

    assert_equal [0.002, 0], samply(early).time_breakdown.values_at(:running, :blocked)
  end

  def test_a_recording_begins_with_its_first_sample_wherever_its_times_count_from
    samples = { stack: [0] * 100, timeDeltas: [3_600_001] + ([1] * 99) }
    { { oscpu: "Arch Linux" } => 0, { oscpu: "macOS 15.2" } => 3.6e6,
      { oscpu: "Linux x86_64", toolkit: "gtk" } => 3.6e6 }.each do |meta, since_start|
      result = samply(samples, startTime: 1.75e12, **meta)
      half = JSON.parse(view(result.to_firefox, *%w[--json --from +0s --to +0.05s]))["summary"]

      assert_equal 1.75e12 + since_start, JSON.parse(result.to_firefox)["meta"]["startTime"]
      assert_equal [0.1, 0.05], [result.elapsed_seconds, half.dig("time", "running")]
    end
  end

  def test_a_marker_does_not_outlast_firefoxs_recording
    markers = { name: [0], startTime: [1], endTime: [900], phase: [1], data: [nil] }
    result = samply({ stack: [0], time: [1] }, markers:, profilingEndTime: 2)

    assert_in_delta 0.002, result.elapsed_seconds
  end

  def test_rbspys_c_functions_have_no_file_in_any_of_its_formats
    name = "Kernel#sleep [c function]"
    entry = { unit: "seconds", samples: [[0]], weights: [1] }
    ["#{name} - (unknown) 1\n", "#{name} - (unknown):0 1\n",
     { shared: { frames: [{ name:, file: "(unknown)", line: nil }] }, profiles: [entry] },
     *[name, "(unknown):-1 - #{name}"].map { pprof({ "wall nanoseconds" => 9 }, _1, "(unknown)") }]
      .each do |content|
        assert_equal [["Kernel#sleep", nil]], places(content)
        assert_match "(C functions)", view(content, "--by", "file")
      end
  end

  def test_rbspys_paths_tell_whose_code_it_is
    stacks = "a - /usr/local/lib/ruby/3.4.0/set.rb:3 4\nb - gems/puma-5.6.7/lib/puma.rb:1 3\n" \
             "block (2 levels) in c - shop.rb 2\nArray#each - unknown:231 1\n"

    assert_equal [%w[a rubylib:3.4.0:set.rb], %w[b gem:puma-5.6.7:lib/puma.rb],
                  ["block (2 levels) in c", "shop.rb"], ["Array#each", nil]], places(stacks)
    assert_equal [%w[d <internal:/lib/ruby/3.4.0/d.rb>]],
                 places("d - <internal:/lib/ruby/3.4.0/d.rb>:2 1")
    assert_equal [["(unknown C function)", nil]], places("(unknown) [c function] - (unknown) 1")
  end

  def test_a_pprof_file_with_no_period_does_not_count_nanoseconds_as_samples
    record = [2, [[1, 1], [2, 10_000_001], [3, [[1, 5], [3, 77]]]]]
    file = pprof({ "wall nanoseconds" => 9_999_999 }) + Protobuf.encode([record, [6, "thread_id"]])

    refute_match(/collected|every 0/, view(file))
    assert_equal(["all threads", "thread 77"], load(file).threads.values.map { _1[:name] })
  end

  def test_old_verniers_heap_is_in_bytes
    heap = VernierRs::Result.load("#{FIXTURES}/vernier-0.4-heap.json")

    assert_equal [:retained, 17_608], [heap.meta[:mode], heap.total_bytes]
  end

  def test_stackprofs_raw_samples_as_a_dump_and_as_json
    dump = File.binread("#{FIXTURES}/stackprof-raw.dump")
    data = Marshal.load(dump) # rubocop:disable Security/MarshalLoad
    own = data[:frames].values.to_h { [_1[:name], _1[:samples]] }

    [load(dump), load(data), load(Zlib.gzip(dump))].each do |result|
      assert_equal [:wall, 5000, data[:samples]],
                   [*result.meta.values_at(:mode, :interval), result.total_weights]
      assert_in_delta data[:gc_samples] * 0.005, result.time_breakdown[:gc]
      assert_equal own["Shop#spin"], result.to_collapsed.scan(/Shop#spin (\d+)/).sum { _1[0].to_i }
      assert_equal %w[a a], result.meta[:user_metadata][:again]
    end
  end

  def test_without_raw_samples_a_stack_has_only_its_certain_callers
    [Marshal.dump(AGGREGATED), AGGREGATED].each do |content|
      assert_equal "A;B 2\n(truncated);C 8\n", load(content).to_collapsed
      assert_equal "B at b.rb:8", load(content).each_sample.first.first[0].to_s
      assert_match(/every 9.9 ms.*without `raw: true`/m, view(content))
    end
  end

  def test_stackprofs_cpu_samples_are_as_long_as_the_kernels_tick
    data = { mode: :cpu, interval: 1000, frames: { 1 => { name: "A" } }, raw: [1, 1, 4] }
    { [3982, 3989, 4000, 90_000] => /every 4.0 ms.*16 ms running.*estimated/m,
      [990, 1010, 5000, 5000] => /every 1.0 ms(?!.*Note)/m,
      [3000, 4000, 9000, 20_000] => /every 1.0 ms.*may be too low/m,
      [] => /every 1.0 ms.*may be too low/m }
      .each { |gaps, report| assert_match report, view({ **data, raw_timestamp_deltas: gaps }) }
  end

  def test_a_dump_is_never_run_and_its_objects_do_not_confuse_it
    name = +"shared"
    odd = [Time.now, /a/, 1..2, Object.new.extend(Comparable), Hash.new(1), 2r, String, -(2**70),
           name]
    data = { metadata: { odd:, again: name, small: [-1, -200, 70_000, 1.5] }, **AGGREGATED }
    metadata = load(Marshal.dump(data).sub("Object", "Absent")).meta[:user_metadata]

    assert_equal ["shared", [-1, -200, 70_000, 1.5]], metadata.values_at(:again, :small)
  end

  def test_speedscopes_samples_and_events
    result = load(SPEEDSCOPE)

    assert_in_delta 2.0015, seconds_in(result, "sell"), 1e-9
    assert_in_delta 3.002, seconds_in(result, "main"), 1e-9
    assert_equal(%w[one two], result.threads.values.map { _1[:name] })
    assert_match(/another unit: 1 of its profiles/, view(SPEEDSCOPE))
  end

  def test_speedscopes_frames_that_are_never_closed_last_until_the_end
    entry = { unit: "seconds", endValue: 9, events: [{ type: "O", at: 2, frame: 0 }] }
    result = load(shared: { frames: [{ name: "main" }] }, profiles: [entry])

    assert_in_delta 7, seconds_in(result, "main")
  end

  def test_nodes_cpuprofile_and_our_own
    program = "function spin() { for (const t = Date.now(); Date.now() - t < 300;); } spin()"
    File.write(path("100% spin.js"), program)
    succeeded(run_command("node", "--cpu-prof", "--cpu-prof-name=p", "100% spin.js"))
    file = JSON.parse(File.read(path("p")))
    result = VernierRs::Result.load(path("p"))
    length = (file["endTime"] - file["startTime"] - file["timeDeltas"].first) / 1e6

    assert_in_delta length, result.time_breakdown.values.sum, 0.001
    assert_operator seconds_in(result, "spin"), :>, 0.1
    assert_includes vernier_rs("view", "p").out, "100% spin.js"
    own = VernierRs::Result.load("#{FIXTURES}/v1-wall.json")
    assert_in_delta seconds_in(own, "Shop#open"), seconds_in(load(own.to_cpuprofile), "Shop#open")
  end

  def test_fractional_counts_keep_their_proportions
    assert_equal "a 3125\nb 600\nc 50\n", load("a 31.25\nb 6\nc 5e-1\n").to_collapsed
    assert_match(/multiplied by 100/, view("a 31.25\n"))
  end

  def test_a_pprof_type_with_data_is_chosen_and_the_others_are_listed
    file = pprof({ "samples count" => 900, "cpu nanoseconds" => 9e9, "throws count" => 4,
                   "lock nanoseconds" => 0 })

    assert_match(/CPU time.*900 collected.*can also read throws;/m, view(file))
    assert_equal 4, load(file, sample_type: :throws).total_weights
    assert_match(/"throws", in count/, view(file, "--sample-type", "throws"))
    error = assert_raises(VernierRs::Error) { load(file, sample_type: "x") }
    assert_match(/no such sample type: it has samples, cpu, throws, lock\z/, error.message)
  end

  def test_allocated_bytes_are_not_called_retained
    report = view(pprof({ "alloc_objects count" => 1000, "alloc_space bytes" => 2e9 }))

    assert_match(/^Allocated +2.00? GB in 1,000 objects/, report)
    refute_match(/retained/i, report)
  end

  private

  def bytes_of(content) = content.is_a?(Hash) ? JSON.generate(content) : content

  def load(content = nil, sample_type: nil, **document)
    VernierRs::Result.load(StringIO.new(bytes_of(content || document)), sample_type:)
  end

  def view(content, *flags)
    File.binwrite(path("file"), bytes_of(content))
    succeeded(vernier_rs("view", "file", *flags)).out
  end

  def places(content)
    JSON.parse(view(content, "--json"))["hottest"].map { _1.values_at("name", "file") }
  end

  # One thread, whose stacks are `main`, and `poll` under that.
  def samply(samples, markers: {}, **meta)
    thread = { name: "main", isMainThread: true, samples:, markers:,
               stackTable: { frame: [0, 1], prefix: [nil, 0] },
               frameTable: { func: [0, 1], line: [nil, nil] },
               funcTable: { name: [0, 1], fileName: [nil, nil], lineNumber: [nil, nil],
                            resource: [0, 0] }, resourceTable: { name: [2] } }
    load(meta: { interval: 1, product: "a.out", sampleUnits: { threadCPUDelta: "µs" }, **meta },
         shared: { stringArray: %w[main poll libc.so.6] }, threads: [thread])
  end

  # One record, of one function.
  def pprof(values, name = "work", file = "")
    strings = ["", name, file, *values.keys.flat_map(&:split)]
    types = Array.new(values.size) { [1, [[1, 3 + (2 * _1)], [2, 4 + (2 * _1)]]] }
    Protobuf.encode([*types, [2, [[1, 1], *values.values.map { [2, _1.to_i] }]],
                     [4, [[1, 1], [4, [[1, 1]]]]], [5, [[1, 1], [2, 1], [4, 2]]],
                     *strings.map { [6, _1] }])
  end
end
