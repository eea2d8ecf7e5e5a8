# frozen_string_literal: true

require "test_helper"

# Leaks, bloat and fragmentation each land in their own part of RSS.
class AccountTest < ProfilerTest
  all_need :memory_account

  MB = 1_000_000

  # A retained profile has the same account, and is the only way to one without heap snapshots.
  SOURCE = Requirements.capable?(:heap_snapshot) ? "heap_snapshot" : "trace_retained {}"
  ACCOUNT = "VernierRs.#{SOURCE}.memory.compact".freeze

  # In a new process: how each part of the account changes over the work.
  def change_over(work, *flags, env: {})
    outcome = run_script(<<~RUBY, "-W0", "-rjson", "-rfiddle", *flags, env:)
      before = #{ACCOUNT}
      #{work}
      2.times { GC.start }
      puts JSON.generate([before, #{ACCOUNT}, VernierRs.memory_rss])
    RUBY
    before, after, rss = JSON.parse(succeeded(outcome).out)

    assert_equal after["rss"], after.except("rss").values.sum
    assert_in_delta rss, after["rss"], 0.05 * rss
    after.to_h { |part, bytes| [part.to_sym, bytes - before[part]] }
  end

  def assert_mostly(part, change)
    assert_operator change[:rss], :>, 30 * MB
    assert_operator change[part], :>, 0.7 * change[:rss], change.inspect
  end

  # Keeps one of each +step+ strings. They are made in a thread, whose stack then holds none. Its
  # native thread outlives the join, and as that ends, jemalloc gives back what is free by then.
  def thin_out(count, length, step) = <<~RUBY
    KEPT = []
    native_id = Thread.new do
      Array.new(#{count}) { "x" * #{length} }.each_slice(#{step}) { KEPT << _1.last }
      Thread.current.native_thread_id
    end.value
    sleep 0.01 while File.exist?("/proc/self/task/\#{native_id}")
  RUBY

  def leak_in_c(count, size) = <<~RUBY
    text = "x" * 60_000
    #{count}.times do
      block = Fiddle::Pointer.new(Fiddle.malloc(#{size}))
      (#{size} / text.size).times { block[_1 * text.size, text.size] = text }
    end
  RUBY

  def test_a_leak_is_in_objects
    assert_mostly :objects, change_over('KEPT = Array.new(50_000) { "x" * 1000 }')
  end

  def test_pages_that_a_few_survivors_pin_are_in_free_slots
    assert_mostly :free_slots, change_over(thin_out(600_000, 100, 200))
  end

  needs :malloc_statistics
  def test_what_malloc_keeps_is_in_malloc_free
    assert_mostly :malloc_free, change_over(thin_out(60_000, 2000, 20))
  end

  needs :malloc_statistics
  def test_what_jemalloc_keeps_is_too
    assert_mostly :malloc_free, change_over(thin_out(60_000, 2000, 20), env: jemalloc)
  end

  def test_what_malloc_does_not_tell_is_not_called_none
    result = VernierRs.trace_retained { nil }
    is_told = capable?(:malloc_statistics)

    assert_equal is_told, !result.memory[:malloc_free].nil?
    assert_equal is_told, !view(result).include?("other, or kept free by malloc")
  end

  def test_what_c_code_takes_for_itself_is_apart_if_malloc_tells
    part = capable?(:malloc_statistics) ? :malloc : :other

    [[1000, 60_000], [2, 30_000_000]].each { assert_mostly part, change_over(leak_in_c(*_1)) }
  end

  needs :malloc_statistics
  def test_what_c_code_takes_from_jemalloc_is_too
    assert_mostly :malloc, change_over(leak_in_c(1000, 60_000), env: jemalloc)
  end

  needs :heap_snapshot
  def test_what_garbage_has_from_malloc_is_no_c_codes
    outcome = run_script(<<~RUBY)
      GC.disable
      100.times { "x" * 1_000_000 }
      p VernierRs.heap_snapshot.memory[:malloc].to_i
    RUBY

    assert_operator Integer(succeeded(outcome).out), :<, 10 * MB
  end

  def test_a_fork_shares_its_parents_memory_until_it_writes_there
    outcome = run_script(<<~RUBY, "-rjson")
      TEXT = "x" * 80_000_000
      Process.wait(fork do
        before = VernierRs.#{SOURCE}.sharing
        TEXT.tr!("x", "y")
        puts JSON.generate([before, VernierRs.#{SOURCE}.sharing])
      end)
    RUBY
    before, after = JSON.parse(succeeded(outcome).out, symbolize_names: true)

    assert_operator before[:shared], :>, 80 * MB
    assert_in_delta 80 * MB, after[:private] - before[:private], 15 * MB
    assert_in_delta 40 * MB, after[:pss] - before[:pss], 15 * MB
  end

  def test_stacks_and_jit_code_are_told_apart
    need_yjit
    change = change_over(<<~RUBY, "--yjit")
      300.times { parked_thread("parked") { sleep } }
      9999.times { nested(3) { 1 } }
    RUBY

    assert_operator change[:stacks], :>, 300 * 4096
    assert_operator change[:jit], :>, 0
    assert_operator change[:objects], :<, 10 * MB
  end

  def test_a_retained_report_opens_with_it_and_says_how_much_of_the_growth_it_explains
    succeeded(run_script(<<~RUBY))
      LOG = +""
      VernierRs.trace_retained(out: "p.json") { $kept = Array.new(100) { "x" * 200_000 }; 300.times { LOG << $kept.first } }
    RUBY
    report = succeeded(vernier_rs("view", "p.json")).out

    assert_match(/^Mode.*\nBegan.*\nDuration.*\nRSS +[\d.]+ MB: [\d.]+ MB live objects, /, report)
    assert_match(/^Growth +\+[\d.]+ MB of RSS, and this profile's objects explain 2\d%/, report)
  end

  def test_an_older_file_has_none
    result = VernierRs::Result.load("#{ROOT}/test/fixtures/v1-retained.json")

    assert_match(/no account of RSS/, assert_raises(VernierRs::Error) { result.memory }.message)
  end
end
