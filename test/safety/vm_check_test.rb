# frozen_string_literal: true

require "test_helper"

# What is checked before the extension relies on the VM's internals.
class VmCheckTest < ProfilerTest
  PROGRAM = <<~RUBY
    2.times { VernierRs.profile(out: "p.json") { first_work(0.1) } }
    puts VernierRs.stack_walks.values_at(:incremental, :whole, :fallback)
    puts VernierRs.capabilities[:incremental_walk] ? 1 : 0
  RUBY

  # An allocator that leaves room behind each structure, and puts the next one where it is told to.
  CROWDING = <<~C
    #include <stddef.h>
    extern void *__libc_calloc(size_t, size_t);
    extern void rb_define_global_function(const char *, void *, int);
    static char *next;
    void *calloc(size_t count, size_t size) {
      char *block = next;
      size *= count;
      if (size < 300 || size > 2000) return __libc_calloc(1, size);
      next = NULL;
      return block ? block : __libc_calloc(1, 6000);
    }
    void *malloc(size_t size) { return calloc(1, size); }
    static long data_of(long self, long *object) { return object[4] * 2 + 1; }
    static long put_next_at(long self, long address) { next = (char *)(address / 2); return self; }
    void Init_libcrowding(void) {
      rb_define_global_function("data_of", data_of, 1);
      rb_define_global_function("put_next_at", put_next_at, 1);
    }
  C

  needs :incremental_walk
  def test_walks_are_incremental_once_the_self_test_has_passed
    incremental, whole, fallback = walks

    assert_operator incremental, :>, whole + fallback
  end

  def test_a_variable_turns_the_incremental_walk_off
    assert_only_whole_walks("VERNIER_RS_INCREMENTAL_WALK" => "0")
  end

  # This VM's answer depends on how many frames it is asked for, so the two walks disagree.
  needs :incremental_walk
  only_if PRELOAD
  def test_a_mismatch_turns_it_off_for_good
    skip "this Ruby has no shared libruby" unless RbConfig::CONFIG["ENABLE_SHARED"] == "yes"
    library = c_library("odd_vm", <<~C)
      #define _GNU_SOURCE
      #include <dlfcn.h>
      int rb_profile_thread_frames(long thread, int start, int limit, long *frames, int *lines) {
        static int (*real)(long, int, int, long *, int *);
        if (!real) real = dlsym(RTLD_NEXT, "rb_profile_thread_frames");
        int depth = real(thread, start, limit, frames, lines);
        if (depth > 1 && limit < 100) lines[1] += 1;
        return depth;
      }
    C

    assert_only_whole_walks("LD_PRELOAD" => library)
  end

  needs :bursts
  only_if Libc.glibc?
  def test_a_thread_that_lies_just_behind_the_ractor_is_not_taken_for_a_part_of_it
    library = c_library("crowding", CROWDING)
    outcome = run_script(<<~RUBY, "-r#{library}", env: { "LD_PRELOAD" => library })
      ractor = data_of(Ractor.main)
      thread = put_next_at(ractor + 3200) && Thread.new { sleep }
      p data_of(thread) - ractor, VernierRs.capabilities[:bursts]
      $stdout.flush && exit!(0)
    RUBY

    assert_equal "3200\ntrue\n", succeeded(outcome).out
  end

  needs :bursts
  def test_the_self_test_passes_when_the_last_thread_to_run_has_ended
    outcome = run_script(<<~RUBY, env: { "RUBY_MN_THREADS" => "1" })
      Thread.new { sleep 0.01 }.join
      GC.start
      p VernierRs.capabilities[:bursts]
    RUBY

    assert_equal "true\n", succeeded(outcome).out
  end

  private

  def walks(env = {}) = succeeded(run_script(PROGRAM, env:)).out.split.map(&:to_i)

  def assert_only_whole_walks(env)
    incremental, whole, fallback, is_listed = walks(env)

    assert_equal [0, 0, 0], [incremental, fallback, is_listed]
    assert_operator whole, :>, 0
    assert_profile_of "first_work", path("p.json")
  end
end
