# frozen_string_literal: true

require "test_helper"

# The stand-in for the `stackprof` gem, called as the gems that depend on StackProf call it.
class StackprofTest < ProfilerTest
  def test_rack_mini_profilers_raw_samples_add_up
    data = result_of(<<~RUBY)
      def nap = Thread.new { sleep } && sleep(0.1)
      StackProf.run(mode: :wall, raw: true, aggregate: false, interval: 500) { nap && GC.start }
    RUBY
    stacks = raw_stacks(data)
    napping = stacks.sum do |names, weight|
      names.last(2) == %w[Object#nap Kernel#sleep] ? weight : 0
    end

    assert_operator napping, :>=, 190
    assert_equal ["<main>"], stacks.map { |names, _| names.first }.grep_v(/\A\(/).uniq
    assert_equal [data["samples"]] * 3,
                 [stacks.sum(&:last), data["raw_sample_timestamps"].size,
                  own_samples(data).values.sum]
    assert_equal [[500], data["raw"].size],
                 [data["raw_timestamp_deltas"].uniq, data["raw_lines"].size]
    assert_empty data["frames"].values.flat_map(&:keys) & %w[edges lines]
  end

  def test_samples_add_up_over_starts_until_the_results_are_taken
    states, data, after = result_of(<<~RUBY)
      def down(depth) = depth.zero? ? StackProf.sample : down(depth - 1)
      states = Array.new(2) do
        [StackProf.start(mode: :custom), StackProf.start, down(2), StackProf.results,
         Process.wait2(fork { exit!(StackProf.running? || StackProf.stop) }).last.success?,
         StackProf.stop, StackProf.stop, StackProf.sample]
      end
      [states.uniq, StackProf.results, StackProf.results]
    RUBY
    id, frame = data["frames"].find { |_, each| each["name"] == "Object#down" }

    assert_equal [[[true, false, true, nil, false, true, false, false]], nil], [states, after]
    assert_equal [2, 0, 4, { "1" => [6, 0] }],
                 [frame["total_samples"], frame["samples"], frame["edges"][id], frame["lines"]]
  end

  def test_nobody_else_starts_or_stops_in_the_middle_of_a_start_or_a_stop
    assert_equal [[false, false]] * 2, result_of(<<~RUBY)
      seen = []
      VernierRs::Collector.prepend(Module.new do
        %i[start stop].each do |name|
          define_method(name) { (seen << [StackProf.stop, StackProf.start]) && super() }
        end
      end)
      StackProf.run { 1 } && seen
    RUBY
  end

  def test_object_mode_counts_each_allocation_and_none_of_its_own
    data = result_of(<<~RUBY)
      def make = 100.times { [] }
      Array.new(2) { StackProf.run(mode: :object) { make } }.last
    RUBY

    assert_equal [100, 100], [data["samples"], own_samples(data)["Object#make"]]
  end

  def test_collections_have_a_frame_unless_they_are_ignored
    shown, ignored = result_of(<<~RUBY)
      [false, true].map { StackProf.run(mode: :cpu, ignore_gc: _1) { 20.times { GC.start } } }
    RUBY

    assert_operator shown["gc_samples"], :>, 0
    assert_equal shown["gc_samples"], own_samples(shown)["(garbage collection)"]
    assert_equal [0, nil], [ignored["gc_samples"], own_samples(ignored)["(garbage collection)"]]
  end

  def test_derailed_dumps_to_a_file_and_calls_the_command
    result_of("StackProf.run(mode: :custom, out: 'p.dump') { 3.times { StackProf.sample } }.path")
    report = bundled("ARGV.replace(%w[p.dump]); load Gem.bin_path('stackprof', 'stackprof')")

    assert_match(/Samples: 3 .*FRAME\n +3 \(100.0%\) +3 \(100.0%\) +StackProf.sample$/m, report)
    assert_equal 3, VernierRs::Result.load(path("p.dump")).total_weights
  end

  def test_bad_options_are_refused_and_leave_nothing_running
    messages = result_of(<<~RUBY)
      [{ mode: :heap }, { interval: 0 }, { metadata: 1 }].map do |options|
        StackProf.start(options)
      rescue ArgumentError => e
        StackProf.running? || e.message[/mode|interval|metadata/]
      end
    RUBY

    assert_equal %w[mode interval metadata], messages
  end

  private

  def bundled(source)
    File.write(path("Gemfile"), "gem 'stackprof', path: #{ROOT.inspect}")
    command = [RbConfig.ruby, "-w", "-rbundler/setup", "-rjson", "-rstackprof", "-e", source]
    succeeded(run_command(*command)).out
  end

  def result_of(source) = JSON.parse(bundled("puts JSON.generate(begin; #{source}; end)"))

  def own_samples(data)
    data["frames"].values.each_with_object({}) do |frame, sums|
      name = frame["name"].delete_prefix("block in ")
      sums[name] = sums.fetch(name, 0) + frame["samples"]
    end
  end

  def raw_stacks(data)
    raw = data["raw"].dup
    Enumerator.produce { raw.any? ? raw.shift(raw.shift + 1) : raise(StopIteration) }
              .map { |*ids, weight| [ids.map { data["frames"].fetch(_1.to_s)["name"] }, weight] }
  end
end
