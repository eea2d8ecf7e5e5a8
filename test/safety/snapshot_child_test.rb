# frozen_string_literal: true

require "test_helper"

# The program never meets a heap snapshot's child, whatever becomes of that.
class SnapshotChildTest < ProfilerTest
  all_need :heap_snapshot

  # An object whose size function does what HOW says, in the child alone.
  TRAP = <<~C
    #include <stdlib.h>
    #include <stdio.h>
    #include <unistd.h>
    static int program;
    static size_t size(const void *data) {
      if (getpid() == program) return 0;
      FILE *file = fopen("child.new", "w");
      fprintf(file, "%d", getpid());
      fclose(file);
      rename("child.new", "child");
      while (*getenv("HOW") == 'h') pause();
      return *getenv("HOW") == 'a' ? (abort(), 0) : *(volatile size_t *)8;
    }
    static const struct { const char *name; void *functions[5], *rest[3]; } type = { "trap", { 0, 0, size } };
    extern unsigned long rb_cObject, rb_data_typed_object_wrap(unsigned long, void *, const void *);
    extern void rb_define_global_const(const char *, unsigned long);
    void Init_libtrap(void) {
      program = getpid();
      rb_define_global_const("TRAP", rb_data_typed_object_wrap(rb_cObject, &program, &type));
    }
  C

  def with_trap(how, source)
    run_script(<<~RUBY, "-W0", "-r#{c_library("trap", TRAP)}", env: { "HOW" => how })
      def child = File.exist?("child") ? File.read("child").to_i : sleep(0.01) && child
      def attempt = VernierRs.heap_snapshot rescue puts("\#{$!.class}: \#{$!.message}")
      $stdout.sync = true
      #{source}
    RUBY
  end

  def assert_child_gone
    pid = File.read(path("child"))
    assert(await { !File.exist?("/proc/#{pid}") || File.read("/proc/#{pid}/stat").include?(") Z") })
  rescue Errno::ENOENT, Errno::ESRCH
    refute_nil pid
  end

  def test_none_of_the_programs_hooks_run_and_its_own_children_are_its_only_ones
    outcome = succeeded(run_script(<<~RUBY))
      def note(what) = File.write("notes", "\#{what} ", mode: "a")
      Process.singleton_class.prepend(Module.new { def _fork = note(:fork) && super })
      at_exit { note(:at_exit) }
      trap(:CHLD) { note(:trap) }
      GC.disable
      ObjectSpace.define_finalizer(Object.new, proc { note(:finalizer) })
      waits = Thread.new { loop { p Process.wait(-1, Process::WNOHANG) rescue sleep(0.001) } }
      p Array.new(5) { VernierRs.heap_snapshot.meta[:mode] }.uniq, File.exist?("notes")
      waits.kill
    RUBY

    assert_equal "[:heap]\nfalse\n", outcome.out
    assert_equal %w[at_exit finalizer], File.read(path("notes")).split
  end

  def test_the_child_has_no_file_is_first_for_the_oom_killer_and_leaves_the_program_running
    outcome = succeeded(with_trap("hang", <<~RUBY))
      reader, writer = IO.pipe
      taker = Thread.new { attempt }
      pid = child
      writer.close
      p reader.read, Dir.children("/proc/\#{pid}/fd").size, File.read("/proc/\#{pid}/oom_score_adj").to_i
      p File.read("/proc/self/oom_score_adj").to_i < 1000
      Process.kill(:KILL, pid)
      taker.join
    RUBY

    assert_match(/\A""\n1\n1000\ntrue\nVernierRs::Error: .*killed, perhaps for lack/, outcome.out)
  end

  def test_a_crash_is_an_error_and_prints_nothing
    { "segv" => /crashed.*SIGSEGV/, "abort" => /out of memory, or failed/ }.each do |how, message|
      outcome = succeeded(with_trap(how, "attempt"))

      assert_match(/\AVernierRs::Error: can't take a heap snapshot: .*#{message}/, outcome.out)
      assert_empty outcome.err
    end
  end

  def test_a_hang_is_an_error
    outcome = with_trap("hang", <<~RUBY)
      VernierRs.const_get(:HeapSnapshot).const_set(:PATIENCE, 3_000_000_000)
      attempt
    RUBY

    assert_match(/hung, and was killed/, succeeded(outcome).out)
    assert_child_gone
  end

  def test_an_interrupt_ends_the_child
    outcome = with_trap("hang", <<~RUBY)
      taker = Thread.new { attempt }
      pid = child
      taker.kill.join
      p File.exist?("/proc/\#{pid}")
    RUBY

    assert_equal "false\n", succeeded(outcome).out
  end

  def test_the_child_does_not_outlive_a_program_that_is_killed
    with_trap("hang", "Thread.new { attempt }; child; Process.kill(:KILL, Process.pid)")

    assert_child_gone
  end

  def test_a_fiber_that_is_abandoned_in_the_middle_leaves_its_stack_free_for_others
    outcome = with_trap("hang", <<~RUBY)
      trap(:USR1) { Fiber.yield }
      Thread.new { child && Process.kill(:USR1, Process.pid) }
      def abandon = Fiber.new { attempt }.resume && nil
      def descend(depth) = depth.zero? ? Fiber.yield : [1].each { descend(depth - 1) }
      abandon
      3.times { GC.start }
      fibers = Array.new(20) { Fiber.new { descend(150) }.tap(&:resume) }
      Process.kill(:KILL, child)
      sleep 0.01 while File.exist?("/proc/\#{child}")
      p fibers.map(&:resume).uniq
    RUBY

    assert_equal "[[1]]\n", succeeded(outcome).out
  end

  def test_a_process_that_is_forked_in_the_middle_leaves_the_child_alone
    outcome = with_trap("hang", <<~RUBY)
      reader, writer = IO.pipe
      trap(:USR1) { fork&.then { writer.puts(_1) } }
      Thread.new do
        child && Process.kill(:USR1, Process.pid)
        Process.wait(reader.gets.to_i)
        p File.exist?("/proc/\#{child}")
        exit!(0)
      end
      attempt
    RUBY

    assert_match(/\AVernierRs::Error: .*by the parent\ntrue\n\z/, succeeded(outcome).out)
  end

  def test_exec_in_the_middle_closes_the_programs_files
    outcome = with_trap("hang", <<~RUBY)
      LOCK = File.open("lock", "w").tap { _1.flock(File::LOCK_EX) }
      check = "p File.open('lock').flock(File::LOCK_EX | File::LOCK_NB)"
      trap(:USR1) { exec(RbConfig.ruby, "-e", check) }
      Thread.new { child && Process.kill(:USR1, Process.pid) }
      attempt
    RUBY

    assert_equal "0\n", succeeded(outcome).out
    assert_child_gone
  end

  def test_the_child_is_not_stopped_with_the_programs_group
    outcome = with_trap("hang", <<~RUBY)
      Thread.new { attempt }
      p Process.getpgid(child) == Process.getpgrp
    RUBY

    assert_equal "false\n", succeeded(outcome).out
  end

  def test_no_tracepoint_warning_or_patch_runs_in_the_child
    outcome = succeeded(run_script(<<~RUBY))
      PROGRAM = File.readlink("/proc/self")
      def note(what) = File.readlink("/proc/self") == PROGRAM || File.write("notes", what.inspect)
      def closure(big = "x" * 5_000_000) = proc { big }
      def never = $unset
      KEPT = [closure, closure >> closure, closure.extend(Module.new { def binding = note(:binding) })]
      def Warning.warn(message, **) = note(message)
      Exception.prepend(Module.new { def initialize(...) = note(:exception) && super })
      $VERBOSE = true
      TracePoint.new(:c_call, :raise) { note(_1.method_id) }.enable
      TracePoint.new(:c_call) { note(_1.method_id) }.enable { VernierRs.heap_snapshot }
      puts File.exist?("notes") && File.read("notes")
    RUBY

    assert_equal "false\n", outcome.out
  end

  def test_a_compaction_that_is_under_way_does_not_move_objects_in_the_child
    outcome = succeeded(run_script(<<~RUBY))
      GC.auto_compact = true
      def closure(big = "x" * 200_000) = proc { big }
      sparse = Array.new(400_000) { Object.new }
      200.times { Object.const_set("KEPT\#{_1}", closure) }
      sparse = sparse.each_slice(7).map(&:first)
      counts = Array.new(6) do |round|
        GC.start(immediate_mark: false, immediate_sweep: false)
        (round * 6000).times { Object.new }
        VernierRs.heap_snapshot.holders.count { _1[:path].include?("big") }
      end
      p counts.uniq
    RUBY

    assert_equal "[200]\n", outcome.out
  end

  def test_a_stack_that_is_nearly_full_is_an_error
    outcome = succeeded(run_script(<<~RUBY))
      def descend(depth, &) = depth.zero? ? yield : [1].each { return descend(depth - 1, &) }
      def overflows?(depth, &block)
        !Fiber.new { descend(depth, &block) }.resume
      rescue SystemStackError, VernierRs::Error
        true
      end
      VernierRs.heap_snapshot
      edge = (1..5000).bsearch { overflows?(_1) { true } }
      p edge.downto(1).any? { !overflows?(_1) { VernierRs.heap_snapshot } }
    RUBY

    assert_equal "true\n", outcome.out
  end

  def test_a_limit_on_memory_is_an_error
    outcome = succeeded(run_script(<<~RUBY))
      KEPT = Array.new(2_000_000) { Object.new }
      Process.setrlimit(:AS, File.read("/proc/self/statm").to_i * 4096 + 20_000_000)
      VernierRs.heap_snapshot rescue puts $!.class, $!.message
    RUBY

    assert_match(/\AVernierRs::Error\n.*out of memory/, outcome.out)
  end

  def test_another_ractor_is_refused_until_it_has_ended
    outcome = succeeded(run_script(<<~RUBY, "-W0"))
      ractor = Ractor.new { Ractor.receive }
      VernierRs.heap_snapshot rescue puts $!.message
      ractor_value(ractor.send(1))
      sleep 0.01 while Ractor.count > 1
      p VernierRs.heap_snapshot.meta[:mode]
    RUBY

    assert_equal "can't take a heap snapshot while another Ractor runs\n:heap\n", outcome.out
  end

  # Once a Ractor has run, Ruby 4.0 takes its scheduler's lock to change a hook or a method cache.
  def test_the_child_never_finds_a_lock_held_by_a_ractor_that_has_just_ended
    outcome = succeeded(run_script(<<~RUBY, "-W0"))
      VernierRs.start_profile(interval: 50)
      3.times { Thread.new { loop { sleep 0.00001 } } }
      modes = Array.new(RUBY_VERSION < "4" ? 20 : 200) do
        ractor_value(Ractor.new { 1 })
        Thread.pass while Ractor.count > 1
        VernierRs.heap_snapshot.meta[:mode]
      end
      p modes.uniq
    RUBY

    assert_equal "[:heap]\n", outcome.out
  end

  def test_it_works_amid_a_collection_a_profile_and_busy_threads_and_in_a_fiber_and_a_trap
    outcome = succeeded(run_script(<<~RUBY, "--yjit"))
      KEPT = "x" * 9_000_000
      def first = p(VernierRs.heap_snapshot.holders.first[:path])
      2.times { Thread.new { loop { Zlib.crc32("x" * 100_000) && Array.new(1000) { +"garbage" } } } }
      VernierRs.profile(interval: 100, allocation_interval: 50) do
        GC.start(immediate_sweep: false) || first
        GC.start(immediate_mark: false) || first
        Fiber.new { first }.resume
        trap(:USR1) { first } && Process.kill(:USR1, Process.pid)
      end
    RUBY

    assert_equal ['["KEPT", "String"]'] * 4, outcome.out.lines(chomp: true)
  end
end
