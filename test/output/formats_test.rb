# frozen_string_literal: true

require "test_helper"

# Other people's readers find the same totals in our files as we do.
class FormatsTest < ProfilerTest
  Widget = Class.new

  def test_pprof_has_wall_time_with_lines_labels_and_allocations
    result = wall_profile.write(out: path("p.pb.gz"))
    line = Work.instance_method(:first_work).source_location.last

    { [] => seconds_in(result), %w[-focus=first_work] => seconds_in(result, "first_work"),
      %w[-tagfocus=state=blocked] => seconds_in(result, state: BLOCKED),
      %w[-tagfocus=thread=helper] => seconds_in(result, threads: [thread_named(result, "helper")]) }
      .each do |flags, seconds|
        assert_equal (seconds * 1e9).round, pprof_total("p.pb.gz", "-unit=ns", *flags)
      end
    assert_match(%r{Work#first_work \S*support/work\.rb:#{line}$},
                 pprof("-top", "-lines", "p.pb.gz"))
    assert_equal result.total_bytes, pprof_total("p.pb.gz", "-sample_index=alloc_space", "-unit=B")
    assert_equal result.by_class.dig(Widget.name, :objects),
                 pprof_total("p.pb.gz", "-sample_index=alloc_objects", "-tagfocus=class=Widget")
  end

  def test_pprof_has_the_heap_and_custom_samples
    heap = heap_profile.write(out: path("heap.pprof"))
    File.binwrite(path("custom"), custom_profile.to_pprof)

    assert_equal heap.total_bytes, pprof_total("heap.pprof", "-sample_index=inuse_space", "-unit=B")
    widgets = pprof_total("heap.pprof", "-sample_index=inuse_objects", "-tagfocus=class=Widget")
    assert_in_delta heap.by_class.dig(Widget.name, :objects), widgets, 2
    assert_equal 7, pprof_total("custom")
  end

  def test_speedscope_finds_the_totals_of_every_mode
    wall = wall_profile
    heap = heap_profile
    in_work = (seconds_in(wall, "first_work") / 0.0005).round
    # For each file: its result, a method, that method's weight, and how many units a weight is.
    cases = { "wall.cpuprofile" => [wall, "Work#first_work", in_work, 500],
              "wall.collapsed" => [wall, "Work#first_work", in_work, 1],
              "heap.cpuprofile" => [heap, :all, heap.total_bytes, 1],
              "heap.folded" => [heap, :all, heap.total_bytes, 1],
              "custom.cpuprofile" => [custom_profile, :all, 7, 1000],
              "custom.folded" => [custom_profile, :all, 7, 1] }
    cases.each { |name, (result)| result.write(out: path(name)) }

    speedscope(*cases.keys).zip(cases) do |weights, (name, (result, method, weight, unit))|
      assert_equal [result.total_weights * unit, weight * unit],
                   weights.values_at(:all, method), name
    end
  end

  def test_the_extension_or_the_option_picks_the_format
    result = custom_profile
    { "a.json" => result.to_firefox, "a.vernier" => result.to_firefox,
      "a.cpuprofile" => result.to_cpuprofile, "a.MD" => result.to_markdown,
      "a.html" => result.to_html, "a.pprof" => result.to_pprof,
      "a.folded" => result.to_collapsed }.each do |name, expected|
      assert_equal expected.b, File.binread(path(name).tap { result.write(out: _1) }), name
    end
    result.write(out: path("b.json.gz"), format: :md)
    VernierRs.profile(mode: :custom, out: (io = StringIO.new), format: "collapsed", &:sample)

    assert_equal result.to_markdown.b, Zlib.gunzip(File.binread(path("b.json.gz"))).b
    assert_match(/;VernierRs\.profile\S* 1\n\z/, io.string)
  end

  def test_markdown_has_the_figures_and_the_source
    File.write(path("shop.rb"), "def sell\n  a | b\nend\n")
    sketch("p.json", { "main" => [["sell@#{path("shop.rb")}:2", 30],
                                  ["sell@#{path("shop.rb")}:2;Array#|", 10]] })
    text = VernierRs::Result.load(path("p.json")).to_markdown(top_n: 5)

    assert_includes text, "| 10 ms | 25.0% | 0 | 10 ms | 25.0% | `Array#\\|` |  |\n"
    assert_includes text, "| 40 ms | 100.0% | 40 ms |  | 2 | `a \\| b` |\n"
    assert_equal ["# Vernier Profile", "## Findings", "## Summary", "## Top Hotspots", "## Threads",
                  "## Hot Files"],
                 text.scan(/^##? .*/)
  end

  def test_odd_names_stay_text_in_every_format
    name = "a`b\n| <img> \e[2J;c"
    owner = Class.new { def go(collector) = collector.sample }.set_temporary_name(name)
    result = VernierRs.profile(mode: :custom, metadata: { "[x](y)" => "<b>" }) { owner.new.go(_1) }
    File.binwrite(path("p.pprof"), result.to_pprof)

    nodes = JSON.parse(result.to_cpuprofile)["nodes"]
    assert_includes nodes.map { _1.dig("callFrame", "functionName") }, "#{name}#go"
    assert_includes pprof("-raw", "p.pprof"), "#{name}#go"
    assert_match(/\A.*;a`b\\n\| <img> \\u\{1b\}\[2J；c#go 1\n\z/, result.to_collapsed)
    assert_includes result.to_markdown, '| `` a`b\n\| <img> \u{1b}[2J;c#go `` |'
    assert_includes result.to_markdown, '\[x\](y)=\<b\>'
  end

  def test_an_empty_profile_can_be_written_in_every_format
    result = VernierRs.profile(mode: :custom) { nil }
    %w[p.json p.pprof p.cpuprofile p.collapsed p.md p.html].each { result.write(out: path(_1)) }

    assert_equal([0, 0], %w[p.json p.pprof].map { VernierRs::Result.load(path(_1)).total_samples })
    assert_includes File.read(path("p.md")), "no samples"
  end

  private

  def wall_profile
    VernierRs.profile(allocation_interval: 10) do
      named_thread("helper") { sleep 0.05 }.tap { first_work(0.1) }.join
      Array.new(1000) { Widget.new } && GC.start
    end
  end

  def heap_profile
    VernierRs.trace_retained(sample_rate: 0.3) { @kept = Array.new(5000) { Widget.new } }
  end

  def custom_profile = VernierRs.profile(mode: :custom) { |collector| 7.times { collector.sample } }
end
