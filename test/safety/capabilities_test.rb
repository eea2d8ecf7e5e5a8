# frozen_string_literal: true

require "test_helper"

# What is left, and what is said, where Ruby's internals or Linux's features can't be used.
class CapabilitiesTest < ProfilerTest
  PUBLIC_API = { "VERNIER_RS_INTERNALS" => "0" }.freeze
  PORTABLE = { "VERNIER_RS_LINUX" => "0" }.freeze
  PRIVATE = %w[incremental_walk lock_holders fiber_waits jit_lines bursts object_sizes mark_bits
               listen heap_snapshot native_frames sleep_stacks dump_without_gvl
               socket_recovery].freeze
  REFUSALS = <<~RUBY
    [-> { VernierRs.heap_snapshot }, -> { VernierRs.profile(native: true) { nil } }].each do |ask|
      ask.call
    rescue VernierRs::Error => e
      puts e.message
    end
    VernierRs.profile(out: "p.json") { first_work(0.1) }
  RUBY

  # A self-test that failed would otherwise only take tests out of the suite.
  needs :object_sizes
  def test_on_a_known_ruby_every_self_test_passes
    of_any_system = PRIVATE.first(8)

    assert_equal of_any_system, of_any_system & capabilities
    assert_equal PRIVATE, PRIVATE & capabilities if capable?(:thread_clocks)
  end

  def test_only_the_releases_that_the_docs_name_are_known
    is_named = %w[3.3 3.4 4.0].include?(RUBY_VERSION[0, 3]) && RUBY_PATCHLEVEL >= 0

    assert_equal is_named, capabilities("VERNIER_RS_INTERNALS" => nil).include?("object_sizes")
  end

  def test_the_variable_turns_off_all_that_is_private_and_nothing_else
    # Ruby 3.3 needs nothing private for that one.
    either = %w[allocations_beside_ractors]

    assert_equal capabilities - PRIVATE - either, capabilities(PUBLIC_API) - either
  end

  def test_a_preview_is_not_trusted
    preview = "Object.send(:remove_const, :RUBY_PATCHLEVEL); RUBY_PATCHLEVEL = -1"

    assert_equal capabilities(PUBLIC_API), capabilities(before: preview)
  end

  def test_the_docs_explain_each
    documented = File.read("#{ROOT}/docs/platforms.md", encoding: "UTF-8").scan(/^\| `(\w+)` \|/)

    assert_equal Requirements::CAPABILITIES.keys.sort, documented.flatten.map(&:to_sym).sort
  end

  only_if PRELOAD
  def test_the_library_links_with_no_unpublished_function
    library = VernierRs.const_get(:Native)::PATH
    symbols = succeeded(run_command("readelf", "--dyn-syms", "--wide", library)).out
    # Magnus calls this function, which every Ruby has, and which the headers have from 4.0 on.
    imports = symbols.scan(/ UND ((?:rb|ruby)_\w+)$/).flatten - ["ruby_thread_has_gvl_p"]
    headers = Dir["#{RbConfig::CONFIG["rubyhdrdir"]}/**/*.h"].map { File.binread(_1) }.join

    assert_includes imports, "rb_profile_thread_frames"
    assert_empty(imports.reject { headers.include?(_1.sub(/\Arb_st_/, "st_")) })
  end

  # A copy of the library asks for a function by another name, which no Ruby has.
  only_if PRELOAD
  def test_a_ruby_that_lacks_an_unpublished_function_gets_the_public_api
    library = VernierRs.const_get(:Native)::PATH
    FileUtils.cp_r("#{ROOT}/lib", path("lib"))
    changed = File.binread(library).gsub("rb_objspace_each_objects", "rb_objspace_each_nothing")
    File.binwrite(path(library.delete_prefix("#{ROOT}/")), changed)

    assert_equal capabilities(PUBLIC_API), capabilities(before: "$:.unshift(#{path("lib").dump})")
  end

  def test_asking_for_what_is_off_says_why_and_leaves_the_rest_working
    outcome = succeeded(run_script(REFUSALS, "-rvernier_rs/listen", env: PUBLIC_API))
    reason = capable?(:thread_clocks) ? "VERNIER_RS_INTERNALS=0 turns off" : "isn't Linux"

    assert_equal ["a heap snapshot", "native frames"],
                 outcome.out.scan(/^can't take (.*): .*#{reason}/).flatten
    assert_match(/isn't listening: .*VERNIER_RS_INTERNALS=0/, outcome.err)
    assert_profile_of "first_work", path("p.json")
  end

  def test_without_linux_too
    outcome = succeeded(run_script(REFUSALS, env: PORTABLE))

    assert_equal 2, outcome.out.scan(/isn't Linux$/).size
    assert_profile_of "first_work", path("p.json")
  end

  def test_a_report_says_in_one_line_what_it_lacks
    source = "VernierRs.profile(out: 'p.json', allocation_interval: 1) { Array.new(99) { [] } }"
    succeeded(run_script(source, env: PUBLIC_API))

    assert_equal ["VERNIER_RS_INTERNALS=0 turns off Ruby's internals, so this profile lacks lock " \
                  "and pool holders, fibers' waits and the sizes of allocations"],
                 succeeded(vernier_rs("view", "p.json")).out.scan(/^Note +(.*)/).flatten
  end

  needs :lock_holders, :object_sizes
  def test_a_whole_profile_has_no_such_line
    refute_match(/^Note/, view(VernierRs.profile(allocation_interval: 1) { first_work(0.01) }))
  end

  def test_the_retained_heap_has_its_sizes_and_shows_no_internal_object_to_the_program
    outcome = succeeded(run_ruby("-W0", "-robjspace", "-e", <<~RUBY, env: PUBLIC_API))
      size = ObjectSpace.memsize_of("x" * 1000)
      def ObjectSpace.memsize_of(_) = abort("replaced")
      require "vernier_rs"
      result = VernierRs.trace_retained { $kept = Array.new(100) { ["x" * 1000, proc {}] } }
      p result.by_class["String"].values_at(:objects, :bytes) == [100, 100 * size]
    RUBY

    assert_equal "true\n", outcome.out
  end

  def test_finding_the_at_exit_blocks_adds_no_allocations_to_the_profile
    env = { **PUBLIC_API, "VERNIER_ALLOCATION_INTERVAL" => "1", "VERNIER_OUTPUT" => "p.json" }
    succeeded(run_ruby("-rvernier_rs/autorun", "-e", "Object.new", env:))
    classes = VernierRs::Result.load(path("p.json")).by_class.keys

    assert_includes classes, "Object"
    assert_empty classes.grep(/ObjectSpace/)
  end

  # MMTk has none of the default collector's counts.
  def test_another_garbage_collector_gets_profiles_of_time_and_refuses_the_heap
    outcome = succeeded(run_ruby("-W0", "-r#{ROOT}/test/support/work", "-e", <<~RUBY))
      def GC.config = { implementation: "mmtk" }
      require "vernier_rs"
      VernierRs.profile(out: "p.json") { Work.first_work(0.1) || GC.start }
      [-> { VernierRs.trace_retained {} }, -> { VernierRs::HeapTracker.track {} }].each do |start|
        start.call
      rescue VernierRs::Error => e
        puts e.message
      end
    RUBY

    assert_equal 2, outcome.out.scan(/garbage collector isn't the default one$/).size
    assert_profile_of "first_work", path("p.json")
  end

  def test_where_a_tick_has_no_mark_a_trap_gets_the_programs_own_signals_and_no_others
    outcome = succeeded(run_script(<<~RUBY, env: PORTABLE))
      count = 0
      trap(:PROF) { count += 1 }
      result = VernierRs.profile(interval: 1000) do
        5.times do |sent|
          first_work(0.05)
          Thread.new { sleep(0.01) && Process.kill(:PROF, Process.pid) }.join
          deadline = now + 10
          sleep 0.001 until count > sent || now > deadline
        end
      end
      p [count, result.meta[:sampling], result.meta[:collected_samples] > 10]
    RUBY

    assert_equal "[5, :signal, true]\n", outcome.out
  end

  def test_a_refused_mode_raises_and_prints_nothing
    outcome = run_script(<<~RUBY, env: { "VERNIER_RS_LINUX" => "0" })
      VernierRs.profile(mode: :malloc) {} rescue print $!.message
    RUBY

    assert_equal ["can't sample malloc: this system isn't Linux", ""], [outcome.out, outcome.err]
  end

  private

  # The names of those that are on, in a new process.
  def capabilities(env = {}, before: nil, **variables)
    source = "#{before}; require 'vernier_rs'; puts VernierRs.capabilities.select { _2 }.keys"
    succeeded(run_ruby("-W0", "-e", source, env: env.merge(variables))).out.split
  end
end
