# frozen_string_literal: true

require "test_helper"
require_relative "../support/leaky"

# The hooks on malloc leave the program as it was.
class MallocHooksTest < ProfilerTest
  all_need :malloc

  def test_nothing_is_patched_until_the_mode_is_asked_for
    assert_equal %w[1 1 0], run_leaky(<<~RUBY)
      puts leaky.call(:has_real_malloc)
      VernierRs.profile(native: VernierRs.capabilities[:native_frames]) { VernierRs.trace_retained {} }
      puts leaky.call(:has_real_malloc)
      VernierRs.profile(mode: :malloc) {}
      puts leaky.call(:has_real_malloc)
    RUBY
  end

  def test_errno_and_the_scope_of_dlsym_are_kept
    assert_equal %w[0 1], run_leaky(<<~RUBY)
      VernierRs.profile(mode: :malloc, sample_bytes: 1) do
        puts leaky.call(:count_changes_of_errno, 500, 100), leaky.call(:finds_itself)
      end
    RUBY
  end

  def test_a_table_that_its_library_has_protected_is_left_alone
    assert_equal %w[0 done], run_leaky(<<~RUBY)
      puts leaky.call(:protect_a_table)
      VernierRs.profile(mode: :malloc) { puts :done }
    RUBY
  end

  def test_a_deeply_bound_library_keeps_to_one_allocator
    other = Leaky.build(folder, "-Wl,-z,lazy", name: "libother.so")

    assert_equal %w[1], run_leaky(<<~RUBY, env: jemalloc)
      VernierRs.profile(mode: :malloc) do
        puts Leaky.new(#{other.inspect}, Leaky::RTLD_DEEPBIND).call(:ask_for_a_size, 1, 100)
      end
    RUBY
  end

  def test_a_fork_amid_allocating_threads_can_profile_itself
    assert_equal ["5"] * 10, run_leaky(<<~RUBY)
      $stdout.sync = true
      VernierRs.profile(mode: :malloc, sample_bytes: 100) do
        3.times { Thread.new { loop { leaky.call(:churn, 10_000, 1000, gvl: false) } } }
        10.times do
          pid = fork do
            result = VernierRs.profile(mode: :malloc) { leaky.call(:keep, 5, 1_000_000) }
            puts result.by_class["libleaky.so"][:objects]
            exit!(0)
          end
          Process.wait(pid)
        end
      end
    RUBY
  end

  def test_libraries_may_come_and_go_on_other_threads
    other = Leaky.build(folder, "-Wl,-z,relro,-z,now", name: "libother.so")

    assert_equal %w[done], run_leaky(<<~RUBY)
      pointer, int = Fiddle::TYPE_VOIDP, Fiddle::TYPE_INT
      open = Fiddle::Function.new(Fiddle::Handle::DEFAULT["dlopen"], [pointer, int], pointer)
      close = Fiddle::Function.new(Fiddle::Handle::DEFAULT["dlclose"], [pointer], int)
      VernierRs.profile(mode: :malloc) do
        loading = Thread.new { 2000.times { close.call(open.call(#{other.inspect}, 2)) } }
        leaky.call(:finds_itself, gvl: false) while loading.alive?
      end
      puts :done
    RUBY
  end

  def test_frames_outlive_collections_and_compaction_beside_threads_without_the_gvl
    assert_equal %w[true], run_leaky(<<~'RUBY')
      GC.auto_compact = true if GC.respond_to?(:compact)
      result = VernierRs.profile(mode: :malloc, sample_bytes: 1000) do
        threads = Array.new(2) do |index|
          Thread.new do
            100.times { eval("-> { leaky.call(:keep_a_quarter, 40, 2000, gvl: false) }", binding, "made#{index}.rb").call }
          end
        end
        GC.start while threads.any? { _1.join(0.002).nil? }
      end
      files = result.each_sample.flat_map { |stack, _| stack.frames.map(&:filename) }
      labels = result.each_sample.flat_map { |stack, _| stack.frames.map(&:label) }
      puts files.grep(/made\d/).any? && !labels.include?("(unknown)")
    RUBY
  end

  def test_the_draining_thread_ends_with_the_last_profile
    isolated do
      VernierRs.profile(mode: :malloc) { await { native_thread_names.include?("vernier_rs mem") } }

      assert(await { !native_thread_names.include?("vernier_rs mem") })
    end
  end

  private

  # The words that a script prints.
  def run_leaky(source, env: {})
    opening = "leaky = Leaky.new(#{Leaky.build(folder).inspect})\n"
    succeeded(run_script(opening + source, "-W0", "-r#{__dir__}/../support/leaky", env:)).out.split
  end
end
