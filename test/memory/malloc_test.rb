# frozen_string_literal: true

require "test_helper"
require_relative "../support/leaky"

# What mode: :malloc counts, and whom it blames.
class MallocTest < ProfilerTest
  all_need :malloc

  MB = 1_000_000
  # An estimate of 40 MB is then within 15% of the truth in all but one run of a billion.
  DENSE = 32 * 1024

  def test_blocks_of_any_size_and_kind_are_estimated
    with_leaky do |leaky|
      { keep: [400_000, 100], keep_zeroed: [10_000, 4000], keep_grown: [2000, 20_000],
        keep_aligned: [10_000, 4000], keep_copies: [10_000, 4000],
        keep_through_a_pointer: [10_000, 4000] }.each do |function, (times, size)|
        result = sampled { slowly(leaky, function, times, size) }

        assert_in_epsilon 40 * MB, bytes_of(result, function), 0.15, function
        assert_in_epsilon times, sites(result).first["objects"], 0.15, function
        leaky.call(:release)
      end
    end
  end

  def test_large_blocks_are_counted_exactly_at_the_default_rate
    with_leaky do |leaky|
      result = VernierRs.profile(mode: :malloc) { leaky.call(:keep, 200, MB) }

      assert_equal({ objects: 200, bytes: 200 * MB }, result.by_class["libleaky.so"])
      assert_equal [:malloc, 512 * 1024], result.meta.values_at(:mode, :sample_bytes)
      assert_equal result.total_bytes, result.each_sample.sum(&:last)
    end
  end

  def test_freed_blocks_are_gone_and_survival_tells_a_leak_from_churn
    with_leaky do |leaky|
      result = VernierRs.profile(mode: :malloc) do
        leaky.call(:keep, 20, MB)
        leaky.call(:release)
        %i[churn keep_a_quarter keep_zeroed].each { leaky.call(_1, 40, MB) }
      end
      shares = sites(result).to_h { _1.values_at("function", "survive") }

      assert_equal({ "keep_zeroed" => 1.0, "keep_a_quarter" => 0.25 }, shares)
    end
  end

  def test_a_free_that_no_hook_sees_is_noticed_when_its_address_comes_back
    with_leaky do |leaky|
      result = sampled { leaky.call(:churn_past_the_hook, 10_000, 4000) }

      assert_operator bytes_of(result, :churn_past_the_hook), :<, MB
    end
  end

  def test_a_library_that_has_replaced_its_allocators_pointer_has_its_frees_seen
    with_leaky do |leaky|
      leaky.call(:replace_the_pointer)
      leaky.call(:keep, 1, 1)
      result = VernierRs.profile(mode: :malloc) do
        leaky.call(:keep, 20, MB) && leaky.call(:release)
      end

      assert_nil result.by_class["libleaky.so"]
    end
  end

  def test_a_mapping_counts_as_far_as_it_is_resident
    with_leaky do |leaky|
      size = 1 << 20
      result = VernierRs.profile(mode: :malloc) do
        %i[map_and_trim map_and_unmap map_a_file_and_grow].each { leaky.call(_1, 4, size) }
      end
      moved = VernierRs.profile(mode: :malloc) { leaky.call(:map_and_move, 4, size) }
      untouched = VernierRs.profile(mode: :malloc) { leaky.call(:map_and_touch_half, 1, 64 * size) }

      assert_equal [2 * size, 4 * size], [result, moved].map { _1.by_class["libleaky.so"][:bytes] }
      assert_in_delta 32 * size, untouched.by_class["libleaky.so"][:bytes], 4 * size
    end
  end

  def test_rubys_own_blocks_are_told_apart_from_an_extensions
    isolated do
      kept = []
      result = VernierRs.profile(mode: :malloc) do
        30.times { kept << ("x" * MB) << Array.new(MB / 8, 0) << Fiddle.malloc(MB) }
      end

      assert_in_delta 30 * MB, result.total_bytes, 2 * MB
      assert_equal 30 * MB, result.by_class["fiddle.so"][:bytes]
      assert_in_delta 60 * MB, report(result)["summary"]["taken_by_ruby"], 15 * MB if account?
    end
  end

  def test_a_thread_without_the_gvl_has_its_ruby_stack_and_a_foreign_one_has_none
    with_leaky do |leaky|
      result = VernierRs.profile(mode: :malloc) do
        GC.disable
        leaky.call(:keep_zeroed, 20, MB, gvl: false)
        assert_equal 0, leaky.call(:keep_in_a_thread, 10, MB)
      end

      assert_equal ["Leaky#call → keep_zeroed (libleaky.so)",
                    "(no Ruby frames) → keep (libleaky.so)"],
                   sites(result).first(2).map { _1["name"] }
    end
  end

  def test_a_library_that_is_loaded_later_is_seen_from_its_first_call
    isolated do
      libraries = { "lazy" => "-Wl,-z,lazy", "now" => "-Wl,-z,relro,-z,now", "got" => "-fno-plt" }
                  .map { |name, flag| Leaky.build(folder, flag, name: "lib#{name}.so") }
      result = VernierRs.profile(mode: :malloc) do
        libraries.each { Leaky.new(_1).call(:keep, 10, MB) }
      end

      assert_equal [10] * 3, %w[lazy now got].map { result.by_class.dig("lib#{_1}.so", :objects) }
    end
  end

  def test_unclosed_streams_are_a_leak_at_their_line_and_closed_ones_are_nothing
    isolated do
      streams = []
      leaking = VernierRs.profile(mode: :malloc) { 300.times { streams << deflate } }
      closing = VernierRs.profile(mode: :malloc) { 300.times { streams << deflate.tap(&:close) } }

      assert_finds :native_leak, leaking, /MallocTest#deflate → deflateInit2_ \(/, at: :deflate
      refute_finds :native_leak, closing
    end
  end

  def test_garbage_gives_its_blocks_back_before_the_last_reading
    isolated do
      result = VernierRs.profile(mode: :malloc) { Thread.new { 100.times { deflate } }.join }

      assert_operator result.total_bytes, :<, 5 * MB
    end
  end

  def test_collectors_overlap_and_a_paused_one_sees_only_frees
    with_leaky do |leaky|
      outer = VernierRs::Collector.new(:malloc).tap(&:start)
      leaky.call(:keep, 10, MB)
      inner = VernierRs.profile(mode: :malloc) { leaky.call(:keep, 5, MB) }
      flushed = Array.new(2) { outer.flush }
      outer.pause
      leaky.call(:release)
      leaky.call(:keep, 3, MB)

      assert_equal [5, 15, 15, nil],
                   [inner, *flushed, outer.stop].map { _1.by_class.dig("libleaky.so", :objects) }
    end
  end

  def test_a_rate_that_would_cost_too_much_falls_without_bias
    with_leaky do |leaky|
      result = VernierRs.profile(mode: :malloc, sample_bytes: 1) do
        leaky.call(:keep, 1_000_000, 40)
      end

      assert_operator result.meta[:collected_samples], :<, 100_000
      assert_in_epsilon 40 * MB, bytes_of(result, :keep), 0.15
    end
  end

  def test_jemalloc_is_sampled_too_with_its_own_calls_and_operators
    calls = %i[keep keep_copies keep_with_flags keep_new churn churn_with_flags churn_new]
    outcome = run_script(<<~RUBY, "-W0", "-r#{__dir__}/../support/leaky", env: jemalloc)
      leaky = Leaky.new(#{Leaky.build(folder).inspect})
      bytes = #{calls}.map do |call|
        result = VernierRs.profile(mode: :malloc) { leaky.call(call, 10, #{MB}) }
        result.by_class.dig("libleaky.so", :bytes).to_i
      end
      print bytes
    RUBY

    assert_equal [10, 10, 10, 10, 0, 0, 0].map { _1 * MB }.to_s, succeeded(outcome).out
  end

  def test_files_views_and_diffs_take_the_profile
    with_leaky do |leaky|
      [10, 50].each do |times|
        VernierRs.profile(mode: :malloc, out: path("#{times}.json.gz")) do
          leaky.call(:keep, times, MB)
        end
      end
    end
    loaded = VernierRs::Result.load(path("50.json.gz"))

    assert_equal :malloc, loaded.meta[:mode]
    assert_equal loaded.total_bytes,
                 VernierRs::Result.load(StringIO.new(loaded.to_pprof)).total_bytes
    assert_match(/50\.0 MB .* 50 +100\.0% +Leaky#call → keep \(libleaky.so\)/,
                 succeeded(vernier_rs("view", "50.json.gz")).out)
    assert_match(/\+40\.0 MB .* libleaky\.so/,
                 succeeded(vernier_rs("diff", "10.json.gz", "50.json.gz")).out)
  end

  def test_run_takes_the_mode_and_a_size
    program = [RbConfig.ruby, "-W0", "-rfiddle", "-e", "40.times { Fiddle.malloc(#{MB}) }"]
    outcome = vernier_rs(*%w[run --mode malloc --sample-bytes 64kB -o out.json --], *program)

    assert_match(/Leak.* in C: .* \(fiddle.so\)/, succeeded(outcome).err)
    assert_equal 64_000, VernierRs::Result.load(path("out.json")).meta[:sample_bytes]
  end

  private

  def with_leaky = isolated { yield Leaky.new(Leaky.build(folder)) }

  def account? = capable?(:memory_account)

  def sampled(&) = VernierRs.profile(mode: :malloc, sample_bytes: DENSE, &)

  # In parts, so that the rate needn't fall.
  def slowly(leaky, function, times, size)
    10.times { leaky.call(function, times / 10, size).then { sleep 0.02 } }
  end

  def deflate = Zlib::Deflate.new.tap { sleep 0.002 }

  def report(result)
    result.write(out: path("profile.json"))
    JSON.parse(succeeded(vernier_rs("view", "--json", "profile.json")).out)
  end

  def sites(result) = report(result).fetch("sites", []).select { _1["library"] == "libleaky.so" }

  def bytes_of(result, function)
    result.each_sample.sum { |stack, bytes| stack.leaf_frame.label == function.to_s ? bytes : 0 }
  end
end
