# frozen_string_literal: true

require "test_helper"
require "io/console"
require "pty"

class ViewTest < ProfilerTest
  RACK = "Rack#call@gem:rack-3.1.0:lib/rack.rb:5"
  PUMA = "<main>@app.rb:9;Puma::Single#run@gem:puma-6.6:single.rb:1;Thread#join"

  def setup
    pool = Array.new(30) { ["pool #{_1}", [["Thread::Queue#pop", 1000, :blocked]]] }.to_h
    sketch("p.json", { "app.rb" => [[PUMA, 1000, :blocked]],
                       "worker" => [["#{RACK};Shop#sell@app.rb:2", 400],
                                    ["#{RACK};Shop#sell@app.rb:3;Array#sort", 200],
                                    ["#{RACK};Shop#sell@app.rb:3;Array#sort", 100, :gc], [RACK, 50],
                                    ["#{RACK};Shop#ask@app.rb:6;IO#read", 250, :blocked]], **pool })
  end

  def test_the_work_of_another_thread_is_found_among_parked_ones
    text = view

    time = /650 ms running, 100 ms in GC, 250 ms blocked, 31.00 s idle/
    assert_match(/^Duration +1.00 s\nThreads +32\nTime +#{time}$/, text)
    hottest = / +400 ms 53.3% +0 +700 ms +93.3% +Shop#sell  app.rb:1/
    assert_match(/hottest methods\n#{hottest}\n +200 ms 26.7% +100 ms .*Array#sort$/, text)
    assert_match(/longest waits\n +250 ms 100.0% +on IO, at Shop#ask \(IO#read\)  app.rb:6$/,
                 text)
    assert_match(/threads\n +650 ms +100 ms +0 +0 +250 ms +0 +worker$/, text)
  end

  def test_rows_by_gem_file_line_and_class
    { "gem" => { "(application)" => 0.6, "rack" => 0.05 },
      "class" => { "Shop" => 0.4, "Array" => 0.2, "Rack" => 0.05 },
      "file" => { "app.rb" => 0.6, "gem:rack-3.1.0:lib/rack.rb" => 0.05 } }.each do |by, expected|
      assert_equal expected, own_times("--by", by)
    end
    lines = json("--by", "line", "--top", "2")["hottest"]
    assert_equal([[2, 0.4, 0], [3, 0.2, 0.1]], lines.map { _1.values_at("line", "self", "gc") })
  end

  def test_filters
    assert_equal({ "Array#sort" => 0.2 }, own_times("--focus", "#sort"))
    assert_equal({ "Rack#call" => 0.05 }, own_times("--ignore", "app.rb"))
    assert_equal({ "Array#sort" => 0.1 }, own_times("--state", "gc"))
    assert_equal({ "Thread#join" => 1, "Thread::Queue#pop" => 1 },
                 own_times(*%w[--state all --thread main --thread 131]))
    assert_includes view("--focus", "absent"), "no samples"
    outcome = vernier_rs("view", "p.json", "--thread", "absent")
    assert_match(/no thread matches "absent".*worker/, outcome.err)
  end

  def test_the_tree_and_its_inverse
    assert_includes view("--tree"), <<~TEXT.gsub(/^/, "  ")
      1.00 s 100.0%   50 ms  Rack#call  gem:rack-3.1.0:lib/rack.rb:1
      700 ms  70.0%  400 ms  ├ Shop#sell  app.rb:1
      300 ms  30.0%  200 ms  │ Array#sort
      100 ms  10.0%  100 ms  │ (garbage collection)
      250 ms  25.0%          └ Shop#ask  app.rb:1
      250 ms  25.0%  250 ms    IO#read
    TEXT
    inverted = json("--inverted", "--threshold", "22")["inverted"]
    assert_equal([["Shop#sell", 0], ["Rack#call", 1], ["IO#read", 0],
                  ["Shop#ask", 1], ["Rack#call", 2]],
                 inverted.map { _1.values_at("name", "depth") })
  end

  def test_source_is_annotated_also_when_it_is_missing
    assert_match(/app.rb \(source not found\)\n +400 ms 40.0% +400 ms +2\n/, view("--source"))
    File.write(path("app.rb"), "def sell\n  add\n  sort \e[2J\nend\n")

    assert_match(/ 1  def sell\n.* 400 ms +2    add\n.* 200 ms +100 ms +3    sort \\u\{1b\}\[2J\n/,
                 view("--source"))
  end

  def test_a_file_that_is_not_source_is_never_quoted
    File.write(path("id_rsa"), "secret")
    sketch("p.json", { "main" => [["a@id_rsa:1", 5]] })

    markdown = succeeded(vernier_rs("convert", "p.json", "--format", "markdown")).out
    refute_includes view("--source") + markdown, "secret"
  end

  def test_a_boot_shows_what_each_required_file_cost
    File.write(path("outer.rb"), "sleep 0.1; require_relative 'inner'")
    File.write(path("inner.rb"), "sleep 0.2")
    succeeded(vernier_rs("run", "--output", "p.json", "--",
                         RbConfig.ruby, "-e", "require './outer'"))
    outer, inner = json["requires"]

    assert_equal %w[outer.rb inner.rb], [outer["name"], inner["name"]]
    assert_in_delta outer["total"], outer["self"] + inner["total"], 1e-6
    assert_operator inner["self"], :>, 0.19
  end

  def test_a_heap_shows_bytes_objects_classes_and_ages
    result = VernierRs.trace_retained(out: path("p.json")) do
      (@kept = Array.new(100) { "x" * 10_000 }) && sleep(0.1)
    end
    report = json

    assert_equal result.by_class["String"].values,
                 report["classes"].first.values_at("objects", "size")
    assert_operator report["classes"].first["median_age"], :>=, 0.1
    assert_equal [__LINE__ - 7, result.total_bytes],
                 [report["sites"].first["line"], report["ages"].sum { _1["size"] }]
  end

  def test_a_filter_applies_to_the_objects_that_were_freed_too
    VernierRs.trace_retained(out: path("p.json")) do
      make_ranges(3000) && nil
      keep_ranges(1000)
    end

    assert_equal [1000, 1.0],
                 json("--focus", "#keep_ranges")["sites"].first.values_at("objects", "survive")
  end

  def test_a_heap_without_classes_says_so
    document = JSON.parse(File.read(path("p.json")))
    document["threads"].each { _1["samples"]["weightType"] = "bytes" }
    File.write(path("p.json"), JSON.generate(document))

    assert_includes view("--by", "class"), "no classes"
  end

  def test_allocations_of_a_time_profile
    result = VernierRs.profile(out: path("p.json"), allocation_interval: 10) do
      Array.new(5000) { "x" * 100 }
    end

    assert_equal result.total_bytes, json.dig("summary", "allocated", "bytes") || 0
    assert_equal __LINE__ - 4, json("--allocations").dig("sites", 0, "line")
  end

  def test_a_terminal_gets_colour_and_lines_that_fit
    frame = "#{"Long::" * 30}文字#go@#{"deep/" * 30}a.rb:1"
    sketch("p.json", { "文" * 90 => [[frame, 5]], "b" => [["c", 5, :blocked]] })
    [[], %w[--tree], %w[--source]].each do |flags|
      lines = on_terminal(50, *flags).gsub(/\e\[\d+m/, "").lines(chomp: true)

      assert_operator lines.map { _1.size + _1.count("文字") }.max, :<=, 50
    end
    assert_includes on_terminal(80), "\e[1m"
    refute_includes on_terminal(80, env: { "NO_COLOR" => "1" }), "\e[1m"
  end

  def test_no_control_character_of_a_profile_is_printed
    odd = "\e]0\a\u009b\u202e\r"
    sketch("p.json", { odd => [["#{odd}@#{odd}:1", 5]], "b" => [["c", 5]] })

    [[], %w[--tree], %w[--source], %w[--json], %w[--by file]].each do |flags|
      refute_match(/[\e\a\u009b\u202e\r]/, view(*flags))
    end
    assert_includes json["hottest"].map { _1["name"] }, odd
  end

  def test_it_reads_standard_input_and_survives_a_closed_pipe
    File.write(path("many"), Array.new(20_000) { "method_#{_1} 1\n" }.join)
    script = '"$0" "$1" view - --top 20000 < many | head -1'
    outcome = run_command("bash", "-o", "pipefail", "-c", script,
                          RbConfig.ruby, "#{ROOT}/exe/vernier-rs")

    assert_equal [1, ""], [succeeded(outcome).out.lines.size, outcome.err]
  end

  def test_long_work_shows_progress_on_a_terminal
    File.mkfifo(path("slow"))
    command = [RbConfig.ruby, "#{ROOT}/exe/vernier-rs", "view", path("slow")]
    PTY.spawn(CLEAN.merge("TERM" => "xterm"), *command) do |screen, _, pid|
      assert_match(/\d\.\d s  Reading /, Timeout.timeout(60) { screen.gets("Reading ") })
      File.write(path("slow"), "a 1\n")

      assert_predicate reap(pid), :success?
    end
  end

  def test_a_memory_profile_has_no_parked_threads
    heap = "#{ROOT}/test/fixtures/v1-retained.json"

    refute_includes succeeded(vernier_rs("view", heap, "--state", "idle")).out, "parked"
  end

  def test_two_views_are_refused_before_any_file_is_read
    views = [%w[--tree], %w[--inverted], %w[--source], %w[--waits], %w[--requests], %w[--by gem]]
    views.combination(2).drop(1).each do |first, second|
      outcome = vernier_rs("view", "missing.json", *first, *second)

      assert_operator outcome.err, :start_with?,
                      "vernier-rs: #{first[0]} and #{second[0]} can't be combined"
      assert_equal 2, outcome.status.exitstatus
    end
    assert_equal view("--inverted"), view("--tree", "--inverted")
  end

  def test_a_mistake_gets_one_clear_line
    { %w[view] => "view needs a file",
      %w[view p.json --top 0] => "--top must be a whole number from 1",
      %w[view p.json --by colour] => "--by must be one of method,",
      %w[view p.json --allocations] => "the profile has no alloc",
      %w[view p.json --requests --allocations] => "--requests and --allocations can't be combined",
      %w[view p.json --waits --threshold 5] => "--threshold needs --tree, --inverted or --source",
      %w[diff p.json] => "diff needs two files",
      %w[merge p.json] => "there is no output" }.each do |arguments, message|
      outcome = vernier_rs(*arguments)

      assert_operator outcome.err, :start_with?, "vernier-rs: #{message}"
      assert_equal 2, outcome.status.exitstatus
    end
  end

  private

  def make_ranges(count)
    Array.new(count) do |index|
      1..index
    end
  end

  def keep_ranges(count) = @kept = make_ranges(count)

  def view(*flags) = succeeded(vernier_rs("view", "p.json", *flags)).out

  def json(*flags) = JSON.parse(view("--json", *flags))

  def own_times(*flags) = json(*flags)["hottest"].to_h { _1.values_at("name", "self") }

  def on_terminal(columns, *flags, env: {})
    PTY.open do |screen, terminal|
      terminal.winsize = [24, columns]
      pid = spawn(CLEAN.merge({ "TERM" => "xterm", "NO_COLOR" => nil }, env),
                  RbConfig.ruby, "#{ROOT}/exe/vernier-rs", "view", path("p.json"), *flags,
                  out: terminal)
      terminal.close
      text = String.new
      assert_raises(Errno::EIO) { loop { text << screen.readpartial(4096) } }
      reap(pid) && text.force_encoding("UTF-8")
    end
  end
end
