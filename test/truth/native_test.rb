# frozen_string_literal: true

require "test_helper"

# `native: true`.
class NativeTest < ProfilerTest
  all_need :native_frames

  LIBRARY = <<~C
    volatile long sink;
    __attribute__((noinline)) void burn(void) { for (long i = 0; i < 150000000; i++) sink++; }
    __attribute__((noinline)) void relay(void (*back)(void)) { back(); sink++; }
  C

  def test_zlib_shows_deflate_though_it_has_no_gvl
    result = VernierRs.profile(native: true, interval: 1000, out: path("p.json")) { compress(10) }

    deflating = share(result, /\Adeflate\z/, within: "Zlib::Deflate.deflate", state: COMPUTING)
    assert_operator deflating, :>, 0.8
    assert_equal result.to_collapsed, VernierRs::Result.load(path("p.json")).to_collapsed
    assert_whole result
  end

  def test_a_slow_regexp_shows_onigmo_and_none_of_the_interpreters_own_frames
    result = VernierRs.profile(native: true, mode: :cpu) do
      repeat_for(0.3) { /(a*)*\1b/.match?("aaaaaaaaaacb") }
    end

    assert_operator share(result, /onig|match_at/, within: "Regexp#match?"), :>, 0.8
    names = result.each_sample.flat_map { |stack, _| stack.frames.map(&:label) }
    assert_empty names.grep(/\A(vm_|rb_vm_|main\z|0x)/)
  end

  def test_ruby_and_c_alternate_in_order_with_files_and_lines_in_a_library_that_is_loaded_midway
    File.write(path("relay.c"), LIBRARY)
    succeeded(run_command(*%w[cc -O2 -g -fomit-frame-pointer -shared -fPIC relay.c -o librelay.so]))
    [[], %w[--yjit --yjit-call-threshold=1]].each do |flags|
      lines = succeeded(run_script(<<~RUBY, "-rfiddle", *flags)).out.lines(chomp: true)
        MAIN = self
        def self.call(name, *pointers)
          types = pointers.map { Fiddle::TYPE_VOIDP }
          function = Fiddle::Function.new($library[name], types, Fiddle::TYPE_VOID, need_gvl: true)
          function.call(*pointers)
        end
        def inner = MAIN.call("burn")
        def outer
          MAIN.call("relay", Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_VOID, []) { inner })
        end
        result = VernierRs.profile(native: true) do
          $library = Fiddle.dlopen("./librelay.so")
          2.times { outer }
        end
        stack, = result.each_sample.group_by { |stack, _| stack }
          .max_by { |_, samples| samples.sum(&:last) }
        puts stack.frames.reverse
      RUBY

      assert_equal %w[Object#outer Fiddle::Function#call relay Object#outer Object#inner
                      Fiddle::Function#call burn],
                   lines.map { _1.split.first }.grep(/\AObject#|Function#call|\Arelay|\Aburn/),
                   flags.inspect
      assert_match(%r{\Aburn at \S*/relay\.c:2\z}, lines.last)
    end
  end

  def test_a_profile_beside_it_has_no_native_frames
    plain = VernierRs.profile { VernierRs.profile(native: true) { compress && first_work(0.1) } }

    assert_empty plain.stack_table.to_h[:func_table][:filename].grep(/<native>|\.so|\.c\z/)
    assert_whole plain
  end

  def test_c_code_that_computes_and_blocks_without_the_gvl_is_never_interrupted
    File.write(path("mix.c"), <<~C)
      #include <poll.h>
      volatile long sink;
      int mix(void) { int failed = 0; for (int n = 0; n < 600; n++) { for (int i = 0; i < 400000; i++) sink++; failed += poll(0, 0, 1) < 0; } return failed; }
    C
    succeeded(run_command(*%w[cc -O1 -shared -fPIC mix.c -o libmix.so]))
    isolated do
      mix = Fiddle::Function.new(Fiddle.dlopen(path("libmix.so"))["mix"], [], Fiddle::TYPE_INT)
      result = VernierRs.profile(native: true, interval: 100) { assert_equal 0, mix.call }

      assert_operator seconds_in(result, "mix", state: COMPUTING), :>, 0
    end
  end

  def test_forks_traps_and_a_stop_leave_no_alarm_to_kill_the_process
    isolated do
      worker = Thread.new { loop { compress(1) } }
      20.times do
        VernierRs.profile(native: true) do
          sleep 0.006
          trap("PROF", "SYSTEM_DEFAULT")
          assert_predicate reap(fork_amid_threads { compress(1) && exit!(0) }), :success?
        end
      end
      sleep 0.05

      assert_predicate worker, :alive?
    end
  end

  def test_it_needs_signals
    assert_raises(ArgumentError) { VernierRs.profile(native: true, sampling: :safepoint) { flunk } }
  end

  private

  # Of the time in one method, how much has a frame with such a name above it.
  def share(result, pattern, within:, state: nil)
    thread = result.main_thread
    samples = thread[:samples].zip(thread[:weights], thread[:sample_categories])
    inside = samples.filter_map do |index, weight, category|
      names = labels(result, index)
      next unless names.include?(within) && [nil, category].include?(state)

      [names.take_while { _1 != within }.any?(pattern), weight]
    end
    inside.select(&:first).sum(&:last).fdiv(inside.sum(&:last))
  end
end
