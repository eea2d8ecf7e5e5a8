# frozen_string_literal: true

require "test_helper"

# A process that listens, and is asked, goes on as it would have.
class ListeningChangesNothingTest < ProfilerTest
  all_need :listen

  # Each is the main thread's only wait, and has what it must return once the test sends a line.
  RELEASED = {
    "$stdin.gets" => "\"\\n\"",
    "gets" => "\"\\n\"",
    "$stdin.read(1)" => "\"\\n\"",
    "$stdin.readpartial(9)" => "\"\\n\"",
    "$stdin.each_line { break _1 }" => "\"\\n\"",
    "$stdin.wait_readable(600).gets" => "\"\\n\"",
    "IO.select([$stdin], nil, nil, 600)[0][0].gets" => "\"\\n\"",
    "system('read line; true')" => "true",
    "`read line; echo done`" => "\"done\\n\"",
    "Process.wait2(spawn('read line; true')).last.success?" => "true"
  }.freeze

  # None of these may return.
  ENDLESS = ["sleep", "sleep(600)", "Queue.new.pop(timeout: 600)",
             "Thread.new { Thread.stop }.join(600)",
             "(lock = Mutex.new).synchronize { ConditionVariable.new.wait(lock, 600) }",
             "TCPServer.new('127.0.0.1', 0).accept", "UNIXServer.new('own.sock').accept"].freeze

  def ask_everything(pid)
    found = connect(pid, :dump) { replies(_1) }
    recorded = connect(pid, :record, duration: 0.02) { replies(_1) }
    assert_equal %w[end end], [found, recorded].map { _1.last.first }, recorded.last.inspect
  end

  def await_wait(pid) = dump_when(pid) { thread_in(_1, "main")["state"] == "blocked" }

  def test_a_blocking_call_that_is_woken_begins_again
    # Only a thread's system call shows that ARGF isn't opening a file.
    calls = capable?(:thread_clocks) ? RELEASED : RELEASED.except("gets")
    listening("ready; #{calls.keys.map { "p((#{_1}))" }.join(";")}") do |program|
      calls.each do |call, value|
        await_wait(program.pid)
        ask_everything(program.pid)

        refute program.output.wait_readable(0), call
        assert_equal value, tell(program), call
      end
    end
  end

  def test_a_wait_that_is_woken_goes_on
    ENDLESS.each do |wait|
      listening("require 'socket'; ready; #{wait}; puts 'returned'") do |program|
        await_wait(program.pid)
        ask_everything(program.pid)

        refute program.output.wait_readable(0.05), wait
      end
    end
  end

  def test_a_condition_variable_without_a_limit_is_never_woken
    listening(<<~RUBY) do |program|
      parked_thread("sleeper") { sleep }
      (lock = Mutex.new).synchronize { ready; ConditionVariable.new.wait(lock) }
      puts "returned"
    RUBY
      await_wait(program.pid)
      ask_everything(program.pid)

      refute program.output.wait_readable(0.05)
    end
  end

  needs :dump_without_gvl
  def test_a_wait_that_waking_would_end_is_left_alone
    File.mkfifo(path("fifo"))
    ["ARGV << 'fifo'; gets",
     "Thread.handle_interrupt(Object => :never) { Thread.current.raise; " \
     "(lock = Mutex.new).synchronize { ConditionVariable.new.wait(lock, 600) } }"].each do |wait|
      listening("ready; #{wait}; puts 'returned'") do |program|
        await_wait(program.pid)
        dump(program.pid)

        refute program.output.wait_readable(0.05), wait
      end
    end
  end

  needs :dump_without_gvl
  def test_a_read_with_a_timeout_raises_on_time_however_often_it_is_dumped
    ["io.gets", "io.read(1)", "$stdin = io; gets", "io.wait_readable(1)"].each do |read|
      listening(<<~RUBY, "-rsocket") do |program|
        io, $peer = UNIXSocket.pair
        io.timeout = 1
        ready
        begin; #{read} || raise(IO::TimeoutError); rescue IO::TimeoutError; puts "timed out"; end
        sleep
      RUBY
        await { connect(program.pid, :dump) { replies(_1) } && program.output.wait_readable(0.1) }

        assert_equal "timed out", next_line(program), read
      end
    end
  end

  # One could overflow the stack, or raise an interrupt, which Ruby would swallow there.
  def test_starting_a_recording_calls_no_method_on_the_programs_thread
    listening(<<~RUBY) do |program|
      calls = []
      Fiber[:user] = "kept"
      trace = TracePoint.new(:call, :c_call) { calls << _1.method_id }
      ready
      trace.enable(target_thread: Thread.current) { $stdin.gets }
      p [calls, Fiber[:user]]
    RUBY
      await_wait(program.pid)
      ask_everything(program.pid)

      assert_equal '[[:gets], "kept"]', tell(program)
    end
  end

  def test_a_process_with_boxes_survives
    listening("STDOUT.sync = true; ready; p STDIN.gets", "-W0",
              env: { "RUBY_BOX" => "1" }) do |program|
      await_wait(program.pid)

      assert_equal '"\n"', tell(program)
    end
  end

  def test_a_deadlock_that_begins_during_a_recording_is_reported_after_it
    listening("ready; $stdin.gets; puts 'stuck'; Queue.new.pop") do |program|
      connect(program.pid, :record) do |socket|
        replies(socket, "started")
        tell(program)
        sleep 0.1
      end

      assert_includes Timeout.timeout(TIMEOUT) { program.output.read }, "No live threads left"
    end
  end

  needs :dump_without_gvl
  def test_unknown_c_code_is_left_to_wait
    source = "ready; Libc.usleep(2_000_000_000, gvl: false); puts 'returned'"
    listening(source, "-W0", "-r#{ROOT}/test/support/libc") do |program|
      found = await_wait(program.pid)

      assert_includes names_in(found["threads"][0]), "Libc.usleep"
      refute found["stuck"]
      assert_match(/waking would disturb/, live("heap", program.pid).err)
      refute program.output.wait_readable(0)
    end
  end

  def test_ruby_still_reports_a_deadlock_and_has_no_other_thread
    listening(<<~RUBY) do |program|
      ready
      $stdin.gets
      sleep 0.01 until VernierRs.const_get(:Threads).all.one?
      Queue.new.pop
    RUBY
      ask_everything(program.pid)
      program.input.puts

      assert_includes program.output.read, "No live threads left"
    end
  end

  only_if PROC
  def test_until_it_is_asked_it_has_no_hook_timer_or_handler
    listening(<<~RUBY, "-W0", "-r#{ROOT}/test/support/libc") do |program|
      ready
      p [VernierRs.const_get(:Threads).all.size, Libc.handler, TracePoint.stat.values.sum(&:first)]
      sleep
    RUBY
      assert_equal "[1, 0, 0]", next_line(program)
      await { (@before = listener_switches(program.pid)) == listener_switches(program.pid, 0.1) }

      assert_equal 1, @before.size
      assert_equal @before, listener_switches(program.pid, 1)
    end
  end

  def test_a_program_that_closes_every_descriptor_keeps_its_own_files
    listening(<<~RUBY) do |program|
      (3..64).each { IO.for_fd(_1).close rescue nil }
      files = Array.new(8) { File.open(__FILE__) }
      ready
      $stdin.gets
      Process.wait(fork { exit!(files.all? { _1.pread(1, 0) } ) })
      p [$?.success?, files.all? { _1.read.start_with?("(3..64)") }]
      sleep
    RUBY
      await { live("dump", program.pid).status.success? }

      assert_equal "[true, true]", tell(program)
    end
  end

  only_if PROC
  def test_a_thousand_attachments_leave_nothing_behind
    listening(<<~RUBY, "-W0", "-r#{ROOT}/test/support/libc") do |program|
      ready
      while $stdin.gets
        sleep 0.01 until VernierRs.const_get(:Threads).all.one? &&
                         Dir.children("/proc/self/task").size <= 3
        2.times { GC.start }
        Libc.trim
        rss = File.read("/proc/self/statm").split[1].to_i * 4096
        puts [Dir.children("/proc/self/fd").size, GC.stat(:heap_live_slots), rss].join(" ")
      end
    RUBY
      before, after = [200, 1000].map do |count|
        count.times { |number| attach_briefly(program.pid, number) }
        tell(program).split.map(&:to_i)
      end

      assert_equal before[0], after[0], "descriptors"
      assert_operator after[1] - before[1], :<, 300, "objects"
      assert_operator after[2] - before[2], :<, 4_000_000, "bytes"
    end
  end

  private

  # Each way to leave in turn. One that just hangs up may keep its place a moment longer.
  def attach_briefly(pid, number)
    connect(pid, :dump) { replies(_1) }
    await do
      connect(pid, :record) do |socket|
        next false unless replies(socket, "started").last.first == "started"

        offer(socket, ["s", "garbage", ""][number % 3])
        number % 3 == 2 || replies(socket)
      end
    end
  end

  def listener_switches(pid, pause = 0)
    sleep pause
    statuses = Dir["/proc/#{pid}/task/*/status"].map { File.read(_1) }.grep(/vernier/)
    statuses.map { _1[/^voluntary_ctxt_switches:\s*(\d+)/, 1] }
  end
end
