# frozen_string_literal: true

require "test_helper"

# What is checked before the extension relies on the VM's internals.
class VmCheckTest < ProfilerTest
  PROGRAM = <<~RUBY
    2.times { VernierRs.profile(out: "p.json") { first_work(0.1) } }
    puts VernierRs.stack_walks.values_at(:incremental, :whole, :fallback)
    puts VernierRs.capabilities[:incremental_walk] ? 1 : 0
  RUBY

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

  private

  def walks(env = {}) = succeeded(run_script(PROGRAM, env:)).out.split.map(&:to_i)

  def assert_only_whole_walks(env)
    incremental, whole, fallback, is_listed = walks(env)

    assert_equal [0, 0, 0], [incremental, fallback, is_listed]
    assert_operator whole, :>, 0
    assert_profile_of "first_work", path("p.json")
  end
end
