# frozen_string_literal: true

require "test_helper"

# Each rule about running code: a sick program, the same with the remedy, and a healthy look-alike.
class RunningFindingsTest < ProfilerTest
  FIBONACCI = "def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)"
  FOR_A_WHILE = "deadline = cpu_now + 2; fib(25) while cpu_now < deadline"
  # It does nothing else, so that much of its time is GC on every Ruby.
  ALLOCATES = Array.new(20) { [] }.inspect
  MANY_METHODS = <<~RUBY
    body = (1..30).map { "x = x.abs + \#{_1} if x" }.join("\\n")
    names = Array.new(300) { eval("def step\#{_1}(x)\\n\#{body}\\nend") }
    names.each { |name| 40.times { send(name, 1) } }
  RUBY

  def parse_or_rescue(text)
    Integer(text)
  rescue ArgumentError
    nil
  end

  def collect_often = 12.times { GC.start }

  def raises_in(result)
    all = result.threads.values.flat_map { markers(_1, "Raised") }.map(&:last)
    all.group_by { [_1[:class], result.stack(_1.dig(:cause, :stack)).frames.first.label] }
       .transform_values { |rows| rows.sum { _1[:count] } }
  end

  def test_raises_are_counted_by_class_and_site_through_flushes_and_files
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    in_threads(2) { 500.times { parse_or_rescue("x") } }
    first = collector.flush
    3.times { assert_raises(KeyError) { {}.fetch(1) } }
    GC.start
    loaded = VernierRs::Result.load(StringIO.new(collector.stop.to_firefox))

    assert_equal([["ArgumentError", 1000]], raises_in(first).map { |(name, _), n| [name, n] })
    assert_equal({ ["KeyError", "Hash#fetch"] => 3 }, raises_in(loaded))
  end

  def test_a_storm_of_anonymous_classes_is_counted_in_little_room
    storm = lambda do
      raise Class.new(KeyError), "no"
    rescue KeyError
      nil
    end
    result = VernierRs.profile { 20_000.times { |index| nested(index % 200, &storm) } }

    assert_equal([["KeyError", 20_000]], raises_in(result).map { |(name, _), n| [name, n] })
    assert_operator markers(result.main_thread, "Raised").size, :<,
                    1000 + (2100 * result.elapsed_seconds)
  end

  def test_exceptions_as_control_flow
    sick = VernierRs.profile { 60_000.times { parse_or_rescue("x") } }
    cured = VernierRs.profile { 60_000.times { Integer("x", exception: false) } }
    now_and_then = VernierRs.profile { 100.times { parse_or_rescue("x") || spin(0.002) } }

    assert_finds :exceptions, sick, /60,000 raises took .* ArgumentError/, at: :parse_or_rescue
    assert_operator cpu_seconds(cured), :<, cpu_seconds(sick) / 2
    refute_finds :exceptions, now_and_then
  end

  def test_each_line_that_raises_has_its_own_cost
    missing = -> { {}.fetch(:key) rescue nil } # rubocop:disable Style/RescueModifier
    result = VernierRs.profile { 30_000.times { parse_or_rescue("x") || missing.call } }
    messages = result.findings.select { _1[:rule] == :exceptions }.map { _1[:message] }
    classes = messages.map { _1[/30,000 raises .* (\w+Error)/, 1] }

    assert_equal %w[ArgumentError KeyError], classes.sort
  end

  def test_collections_that_the_program_asks_for
    kept = Array.new(300_000) { [] }
    sick = VernierRs.profile { collect_often }

    assert_finds :gc_heavy, sick, /#collect_often asks for 100%/, at: :collect_often
    refute_finds(:gc_heavy, VernierRs.profile { spin(0.2) && kept.size })
  end

  def test_a_line_that_makes_garbage
    sick, cured = [ALLOCATES, "kept.first.clear"].map do |step|
      profile_script("kept = Array.new(100_000) { [] }; 400_000.times { #{step} }")
    end

    assert_match(/Allocate less/, assert_finds(:gc_heavy, sick, /sets off/)[:advice])
    assert_operator cured.time_breakdown[:gc], :<, sick.time_breakdown[:gc] / 2
  end

  # A Hash takes a slot of 160 bytes, in the third pool.
  def test_garbage_from_everywhere_names_the_pool_that_fills
    before = <<~RUBY
      names = Array.new(199) { eval("def make\#{_1} = \#{"{ a: 1 }.clear && " * 10}nil") }
      marked_every_time = Array.new(2_000_000, names)
    RUBY
    source = "100_000.times { marked_every_time[0] = send(names.sample) }"
    sick = profile_script(source, before:)
    found = assert_finds(:gc_heavy, sick, /many places/)
    env = found[:advice].scan(/(\w+)=(\d+)/).to_h
    cured = profile_script(source, before:, env:)
    collections = [sick, cured].map { markers(_1.main_thread, "GC start").size }
    setting = GC.stat.key?(:heap_allocatable_bytes) ? "INIT_BYTES" : "2_INIT_SLOTS"

    assert_equal ["RUBY_GC_HEAP_#{setting}"], env.keys
    assert_nil found[:file]
    assert_operator collections.last, :<, collections.first / 4
    assert_equal env.map { _1.join("=") }, view_json(cured).dig("summary", "ruby", "gc_settings")

    File.write(path("script.json"), sick.to_firefox.sub('"pools"', '"unknown"'))
    refute_finds :gc_heavy, VernierRs::Result.load(path("script.json"))
  end

  # A pause is recorded as two samples.
  def test_a_line_that_happens_to_set_off_a_few_collections_is_not_blamed
    lines = (1..50).map { ["make#{_1}@a.rb:#{_1}", 10] }
    blamed = [1, 2, 3, 5].map do |pauses|
      halves = Array.new(2 * pauses, ["make7@a.rb:7", 300 / pauses, :gc])
      sketched(lines + halves).findings.filter_map { _1[:line] }
    end

    assert_equal [[], [], [], [7]], blamed
  end

  def test_garbage_far_below_a_line_or_of_loading_is_not_that_lines
    garbage = "kept = Array.new(100_000) { [] }; 400_000.times { #{ALLOCATES} }"
    FileUtils.mkdir_p(path("gems/deep-1.0/lib"))
    File.write(path("gems/deep-1.0/lib/deep.rb"),
               "def deep(levels) = levels.zero? ? (#{garbage}) : deep(levels - 1)")
    File.write(path("loaded.rb"), garbage)
    deep = profile_script("deep(20)", before: "require './gems/deep-1.0/lib/deep'")

    assert_empty(deep.findings.select { _1[:rule] == :gc_heavy && _1[:file] })
    refute_finds :gc_heavy, profile_script("require './loaded'")
  end

  def test_yjit_off
    need_yjit
    sick = profile_script("#{FIBONACCI}; #{FOR_A_WHILE}")
    variable, value = assert_finds(:yjit, sick, /\AYJIT is off/)[:advice].match(/(\w+)=(\d)/)[1..]
    slow, cured = [{}, { variable => value }].map do |env|
      profile_script("#{FIBONACCI}; fib(31)", env:)
    end
    one_call = profile_script("(step = 0; step += 1 while step < 1_000_000) while cpu_now < 1.6")

    assert_operator cpu_seconds(cured), :<, cpu_seconds(slow) / 2
    refute_finds :yjit, slow
    refute_finds :yjit, one_call
  end

  def test_yjit_off_in_a_script_with_too_much_to_compile
    need_yjit
    before = <<~RUBY
      #{FIBONACCI}
      2000.times { eval("def step\#{_1}(n) = n.zero? ? sleep(0.05) : send(\\"step\#{_1 + 1}\\", n - 1)") }
    RUBY
    source = "4.times { send(\"step\#{_1 * 500}\", 499) }; #{FOR_A_WHILE}"

    refute_finds :yjit, profile_script(source, before:)
  end

  needs :jit_lines
  def test_yjit_out_of_memory
    need_yjit
    flag = RUBY_VERSION < "3.4" ? "--yjit-exec-mem-size" : "--yjit-mem-size"
    sick, cured = [1, 64].map do |size|
      work = size == 1 ? FOR_A_WHILE : "fib(25)"
      profile_script("#{FIBONACCI}; #{work}", "--yjit", "#{flag}=#{size}", before: MANY_METHODS)
    end

    assert_includes assert_finds(:yjit, sick, /\AYJIT is out of memory/)[:advice], flag
    assert_equal(%w[full on], [sick, cured].map { view_json(_1).dig("summary", "ruby", "yjit") })
    refute(cured.findings.any? { _1[:message].include?("out of memory") })
  end

  def test_yjit_warming_up_is_no_fault
    need_yjit

    refute_finds :yjit, profile_script(MANY_METHODS, "--yjit")
  end
end
