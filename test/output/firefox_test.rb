# frozen_string_literal: true

require "test_helper"
require "optparse"
require "vernier_rs/storage/series"
require "rexml/document"

class FirefoxTest < ProfilerTest
  class Hook
    def initialize(collector) = @collector = collector
    def enable = @began = @collector.current_time

    def disable
      @collector.add_marker(name: "hooked", start: @began, finish: @collector.current_time,
                            data: { type: "hook" })
    end

    def firefox_marker_schema = [{ name: "hook", display: ["marker-chart"], data: [] }]

    def firefox_counters
      { name: "jobs", category: "Jobs", description: "Jobs done",
        samples: { time: [@began / 1e6], count: [3], length: 1 } }
    end
  end

  def test_the_firefox_profilers_own_loader_reads_the_file
    took = nil
    result = VernierRs.profile(out: path("p.json.gz"), interval: 1000, hooks: Hook) do |collector|
      named_thread("worker") { sleep 0.1 }.join
      collector.record_interval("import") { took = timed { first_work } }
      GC.start
      Fiber.new { nil }.resume
    end

    viewing("p.json.gz") do |ask|
      assert_includes ask.call("thread", "list"), "worker"
      ask.call("thread", "select", "t-0")
      listing = ask.call(*%w[thread functions --search first_work --include-idle --json])
      functions = JSON.parse(listing).fetch("functions")
      assert_equal (seconds_in(result, "first_work") * 1000).round,
                   functions.first.fetch("totalSamples")
      listed = ask.call("thread", "markers")
      ["GC pause", "Thread Suspended", "Fiber Switch", "import", "hooked"].each do |name|
        assert_includes listed, name
      end
    end
    assert_time took, seconds_in(result, "first_work")
  end

  def test_the_viewer_reads_shared_tables_which_are_smaller_for_threads_that_do_alike
    result = nil
    collector = VernierRs::Collector.new(:wall, interval: 1000, allocation_interval: 100,
                                                hooks: [Hook, :memory_usage])
    keep = ->(period) { result = period }
    pattern = VernierRs.const_get(:Series).new(path("p.json.gz"), is_compact: true)
    VernierRs::Flusher.new(collector, pattern:, on_flush: keep).run do
      work = -> { collector.record_interval("import", "of stock") { nested(500) { first_work } } }
      Array.new(4) { named_thread("worker", &work) }.each(&:join)
    end

    assert_operator Zlib.gunzip(File.binread(path("p.json.gz"))).size, :<,
                    0.8 * result.to_firefox.size
    viewing("p.json.gz") do |ask|
      worker = result.threads.values.index { _1[:name] == "worker" }
      ask.call("thread", "select", "t-#{worker}")
      assert_match(/Work#first_work/, ask.call(*%w[thread functions --search first_work]))
      assert_match(/import/, ask.call(*%w[thread markers --search stock]))
    end
  end

  def test_the_viewer_counts_a_sample_taken_at_the_very_end
    document = JSON.parse(File.read(path(sketch("moved.json", { "main" => [["a@a.rb:1", 5]] }))))
    document.dig("threads", 0, "samples")["weight"] = [5, 1]
    File.write(path("moved.json"), JSON.generate(document))
    VernierRs::Result.load(path("moved.json")).write(out: path("p.json"))

    viewing("p.json") do |ask|
      ask.call("thread", "select", "t-0")
      listing = JSON.parse(ask.call(*%w[thread functions --include-idle --json]))
      assert_equal 6, listing["functions"].map { _1["totalSamples"] }.max
    end
  end

  def test_frames_are_coloured_by_whose_code_they_are_and_samples_by_state
    found = categories(firefox(VernierRs.profile { exercise_every_category }))

    expected = { "Work#spin" => "App", "Process.clock_gettime" => "C function",
                 "REXML::Document#initialize" => "Gem", "OptionParser#initialize" => "Stdlib",
                 "Kernel#sleep" => "Idle", "(garbage collection)" => "GC",
                 "(waiting for the GVL)" => "Stalled" }
    expected.each { |name, category| assert_includes found.fetch(name), category }
  end

  def test_a_frame_has_its_file_and_line
    thread = firefox(Dir.chdir(ROOT) { VernierRs.profile { first_work(0.1) } })["threads"].first
    funcs, frames, strings = thread.values_at("funcTable", "frameTable", "stringArray")
    func = funcs["name"].index(strings.index("Work#first_work"))
    line = Work.instance_method(:first_work).source_location.last

    assert_equal ["test/support/work.rb", line, line],
                 [strings[funcs["fileName"][func]], funcs["lineNumber"][func],
                  frames["line"][frames["func"].index(func)]]
  end

  def test_the_header_has_the_interval_the_counts_and_the_latest_metadata
    result = VernierRs.profile(interval: 250, metadata: { app: "shop" }) { sleep 0.02 }
    result.meta[:user_metadata][:build] = 7
    meta = firefox(result)["meta"]

    assert_equal [0.25, { "app" => "shop", "build" => 7 }],
                 meta.values_at("interval", "vernierUserMetadata")
    assert_equal [%w[app shop], %w[build 7]],
                 meta.dig("extra", 0, "entries").map { _1.values_at("label", "value") }
    assert_equal result.meta[:collected_samples], meta.dig("vernierRs", "collectedSamples")
  end

  def test_a_hooks_counter_joins_the_process_and_its_time_axis
    result = VernierRs.profile(hooks: [Hook]) { sleep 0.02 }
    profile = firefox(result)
    counter = profile["counters"].first

    assert_equal profile.dig("threads", 0, "pid"), counter["pid"]
    assert_includes 0..(result.elapsed_seconds * 1000), counter.dig("samples", "time", 0)
    assert_equal(1, profile.dig("meta", "markerSchema").count { _1["name"] == "hook" })
  end

  def test_a_markers_fields_and_stack_reach_the_viewer
    result = VernierRs.profile do |collector|
      cause = { stack: catch { collector.stack_table.current_stack } }
      collector.add_marker(name: "query", start: collector.current_time, finish: nil, phase: 0,
                           data: { sql: "SELECT", cause: })
    end
    profile = firefox(result)
    thread = profile["threads"].first
    data = thread.dig("markers", "data").last
    schema = profile.dig("meta", "markerSchema").find { _1["name"] == data["type"] }

    assert_equal(["sql"], schema["data"].map { _1["key"] })
    assert_includes names_in(thread, data.dig("cause", "stack")), "Kernel#catch"
  end

  def test_every_thread_has_its_own_tid
    result = VernierRs.profile { 20.times { Thread.new { nil }.join } }
    tids = firefox(result)["threads"].map { _1["tid"] }

    assert_equal tids.uniq, tids
  end

  def test_gzip_holds_the_same_document
    result = VernierRs.profile { first_work(0.02) }

    assert_equal result.to_gecko.b, Zlib.gunzip(result.to_firefox(gzip: true)).b
  end

  private

  def exercise_every_category
    Thread.new { spin(0.3) }.tap { spin(0.3) }.join
    repeat_for(0.1) { OptionParser.new { |flags| flags.on("-a", "--all") } }
    repeat_for(0.1) { REXML::Document.new("<a>#{"<b/>" * 20}</a>") }
    repeat_for(0.1) { GC.start }
    sleep 0.05
  end

  def func_name(thread,
                frame)
    thread["stringArray"][thread.dig("funcTable", "name", thread.dig("frameTable", "func", frame))]
  end

  def names_in(thread, stack)
    stacks = Enumerator.produce(stack) { thread.dig("stackTable", "prefix", _1) }
                       .take_while(&:itself)
    stacks.map { func_name(thread, thread.dig("stackTable", "frame", _1)) }
  end

  # By function name.
  def categories(profile)
    thread = profile["threads"].first
    names = thread.dig("frameTable", "category").map do |category|
      profile.dig("meta", "categories", category, "name")
    end
    names.group_by.with_index { |_, frame| func_name(thread, frame) }
  end
end
