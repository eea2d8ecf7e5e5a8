# frozen_string_literal: true

require "test_helper"

class VmTest < ProfilerTest
  class Endless
    def to_str = [Endless.new].join
  end

  # Hiding the page of a caller's instructions makes every walk fault. One C call hides it, computes
  # and shows it again, so the VM itself never finds it hidden.
  def test_a_walk_that_faults_is_dropped_and_the_time_is_kept
    c_library("hide", <<~C)
      #include <sys/mman.h>
      #include <time.h>
      void hide(void *page) {
        mprotect(page, 1, PROT_NONE);
        for (clock_t from = clock(); clock() - from < CLOCKS_PER_SEC / 2;);
        mprotect(page, 1, PROT_READ | PROT_WRITE);
      }
    C
    outcome = run_script(<<~RUBY, "-retc", "-rfiddle", "-robjspace")
      $hide = Fiddle::Function.new(Fiddle.dlopen("./libhide.so")["hide"],
                                   [Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOID, need_gvl: true)
      code = RubyVM::InstructionSequence.compile("$hide.call($page)")
      $page = ObjectSpace.reachable_objects_from(code).inspect[/0x(\\h+) T_IMEMO/, 1].hex &
        -Etc.sysconf(Etc::SC_PAGESIZE)
      result = VernierRs.profile(out: "p.json") { code.eval }
      puts result.meta[:dropped_samples].fetch(:unwalkable), result.total_weights * 500e-6,
           result.elapsed_seconds
    RUBY
    faults, weighed, elapsed = succeeded(outcome).out.split.map(&:to_f)

    assert_operator faults, :>, 10
    assert_in_delta elapsed, weighed, 0.002
    failure = assert_raises(Minitest::Assertion) do
      assert_whole VernierRs::Result.load(path("p.json"))
    end
    assert_match(/stacks of their own/, failure.message)
  end

  def test_locals_may_move_to_the_heap_under_a_walk
    isolated do
      result = VernierRs.profile(interval: 20) do
        repeat_for(2) { 1000.times { match_and_capture("abc") } }
      end
      assert_whole result
    end
  end

  def test_gc_stress
    isolated do
      GC.stress = 1
      result = VernierRs.profile(interval: 100) do
        Fiber.new { Array.new(5) { Object.new } }.resume && sleep(0.02)
      end
      GC.stress = false

      assert_operator seconds_in(result, name, state: IN_GC), :>, 0
      assert_includes strings_in(firefox(result)), "Kernel#sleep"
    end
  end

  def test_collected_and_moved_code_keeps_its_name_and_file
    isolated do
      GC.auto_compact = true
      result = VernierRs.profile(interval: 100) do
        40.times do |index|
          code = "def made_#{index} = sleep(0.002)"
          Class.new { class_eval(code, "made_#{index}.rb") }.new.send("made_#{index}")
          if index % 10 == 9
            GC.verify_compaction_references(expand_heap: true, toward: :empty)
          else
            GC.start
          end
        end
      end
      made = result.each_sample.flat_map do |stack, _|
        stack.frames.select { _1.label.include?("#made_") }
      end
      places = made.map { |frame| [frame.label[/made_\d+/], frame.filename] }

      assert_equal Array.new(40) { ["made_#{_1}", "made_#{_1}.rb"] }, places.uniq
    end
  end

  # Some of these stacks are still in the ring at the collection, and the others have just left it.
  def test_code_that_is_gone_outlives_minor_collections
    isolated do
      run = ->(file, code) { RubyVM::InstructionSequence.compile("-> { #{code} }", file).eval.call }
      result = VernierRs.profile(interval: 1000) do
        40.times do |number|
          run.call("gone_#{number}.rb", "sleep 0.003")
          GC.start(full_mark: false)
          50.times { run.call("other.rb", "nil") }
        end
      end
      files = result.each_sample.filter_map do |stack, _|
        stack[1].filename if stack[0].label == "Kernel#sleep"
      end

      assert_equal Array.new(40) { "gone_#{_1}.rb" }, files.uniq
    end
  end

  # A hook that read the Thread would trip the read barrier without the GVL, and corrupt the heap.
  def test_threads_that_wake_during_compaction_touch_no_object
    assert_equal "0\n", succeeded(run_script(<<~RUBY)).out
      VernierRs.profile do
        4.times do
          GC.disable
          gate = Queue.new
          threads = Array.new(100) do |index|
            3000.times { Object.new } # so that each is alone on a page
            Thread.new { gate.pop; sleep 0.002 + index * 0.0006 }
          end
          $sparse = Array.new(200_000) { "x" * 100 }.each_slice(2).map(&:first)
          GC.enable
          gate.close
          sleep 0.002
          GC.compact
          threads.each(&:join)
        end
      end
      p GC.stat(:read_barrier_faults)
    RUBY
  end

  def test_looking_through_the_profilers_objects_is_safe
    require "objspace"
    isolated do
      VernierRs.profile(interval: 50) do |collector|
        first_work(0.02)

        assert_operator ObjectSpace.dump_all(output: :string).size, :>, 0
        refute_empty ObjectSpace.reachable_objects_from(collector.stack_table)
      end
    end
  end

  def test_stack_overflow_is_rescued_in_threads_and_fibers
    isolated do
      result = VernierRs.profile(interval: 20) do
        20.times do
          assert_equal :rescued, Thread.new { overflow { nested(-1) { nil } } }.value
          assert_equal :rescued, Fiber.new { overflow { [Endless.new].join } }.resume
        end
        first_work
      end

      assert_time 0.3, seconds_in(result, "first_work")
    end
  end

  def test_overload_backs_off_keeps_the_weights_and_says_so
    isolated do
      result, took = profile_timed(interval: 10) { nested(4000) { first_work } }

      assert_operator result.meta[:dropped_samples].fetch(:overload), :>,
                      result.meta[:collected_samples]
      assert_time took, seconds_in(result, "first_work")
      assert_whole result
    end
  end

  def test_mn_threads_each_get_their_own_stacks_and_time
    output = succeeded(run_script(<<~RUBY, env: { "RUBY_MN_THREADS" => "1" })).out
      def napping = sleep(0.002)
      def working = spin(0.002)
      spent = Hash.new(0)
      result = VernierRs.profile do
        (%w[napping working] * 2).map do |name|
          named_thread(name) do
            100.times { took = timed { send(name) }; spent[name] += took; Thread.pass }
          end
        end.each(&:join)
      end
      spent.each do |name, clock|
        own, others = result.threads.values.partition { _1[:name] == name }.map do |threads|
          threads.sum do |thread|
            thread[:samples].zip(thread[:weights]).sum do |at, weight|
              result.stack(at).to_s.include?("#\#{name}") ? weight : 0
            end
          end
        end
        puts [clock, own * 500e-6, others].join(" ")
      end
    RUBY

    assert_equal 2, output.lines.size
    output.lines.map { _1.split.map(&:to_f) }.each do |clock, own, others|
      assert_time clock, own, share: 0.3
      assert_equal 0, others
    end
  end

  private

  def keep(&block) = block

  def match_and_capture(text)
    text =~ /a/
    [1].each { keep { nil } }
  end

  def overflow
    yield
  rescue SystemStackError
    :rescued
  end
end
