# frozen_string_literal: true

require "test_helper"

class DumpTest < ProfilerTest
  all_need :listen

  DEADLOCK = <<~RUBY
    require "monitor"
    locks, $held = [Mutex.new, Monitor.new], 0
    pair = %w[left right].zip([locks, locks.reverse]).map do |name, (first, second)|
      named_thread(name) { first.synchronize { $held += 1; sleep(0.01) until $held == 2; take(second) } }
    end
    def take(lock) = lock.synchronize { nil }
    sleep 0.01 until pair.all? { _1.backtrace.join.include?("take") && _1.stop? }
  RUBY

  def test_each_thread_has_its_state_its_wait_and_its_stack
    listening(<<~RUBY) do |program|
      def read_pipe = IO.pipe.then { |reader, _writer| reader.read }
      parked_thread("reader") { read_pipe }
      parked_thread("consumer") { Queue.new.pop }
      sleeper = parked_thread("sleeper") { sleep }
      ready
      sleeper.join
    RUBY
      found = dump_when(program.pid) { thread_in(_1, "main")["wait"] == "thread" }
      reader = thread_in(found, "reader")

      assert_equal({ "main" => "thread", "reader" => "io", "consumer" => "queue",
                     "sleeper" => "sleep" }, found["threads"].to_h { _1.values_at("name", "wait") })
      assert_equal ["blocked"], found["threads"].map { _1["state"] }.uniq
      assert_equal ["sleeper"], thread_in(found, "main")["holders"]
      assert_equal({ "name" => "IO#read", "file" => nil, "line" => nil }, reader["stack"][0])
      assert_equal({ "name" => "Object#read_pipe", "file" => "program.rb", "line" => 1 },
                   reader["stack"][1])
      assert_equal [program.pid, [], false], found.values_at("pid", "deadlocks", "stuck")
    end
  end

  def test_frames_have_the_names_that_a_profile_gives_them
    listening(<<~RUBY) do |program|
      module Mixed; def mixed = yield; end
      class Named; include Mixed; def self.on_class = yield; end
      object = Named.new
      def object.on_object = yield
      anonymous = Class.new { def nameless = yield }.new
      thread = parked_thread("deep") do
        Named.on_class { object.mixed { object.on_object { anonymous.nameless { [1].each { sleep } } } } }
      end
      result = VernierRs.profile { sleep 0.05 }
      ready
      puts result.stack(result.threads[thread.object_id][:samples].last).frames.map(&:label).join(";")
      sleep
    RUBY
      assert_equal next_line(program).split(";"), names_in(thread_in(dump(program.pid), "deep"))
    end
  end

  def test_a_deadlock_is_named_first_with_who_holds_what
    listening("#{DEADLOCK}; ready; sleep") do |program|
      found = dump(program.pid)

      assert_equal [%w[left right]], found["deadlocks"].map(&:sort)
      assert_equal [["lock", ["right"]], ["lock", ["left"]]],
                   found["threads"].first(2).map { _1.values_at("wait", "holders") }
      assert_match(/^Deadlock +left at program.rb:6 and right at program.rb:6 wait for each other$/,
                   succeeded(live("dump", program.pid)).out)
    end
  end

  def test_a_pools_holders_are_named
    listening(<<~RUBY, *rails_flags) do |program|
      require "connection_pool"
      pool = ConnectionPool.new(size: 2, timeout: 600) { Object.new }
      %w[one two late].each { parked_thread(_1) { pool.with { sleep } } }
      ready
      sleep
    RUBY
      late = thread_in(dump(program.pid), "late")

      assert_equal ["pool", %w[one two]], late.values_at("wait", "holders")
    end
  end

  def test_a_runaway_regexp_is_found
    listening(<<~'RUBY') do |program|
      def validate(text) = /\A(a+)+\1b\z/.match?(text)
      ready
      validate("#{"a" * 60}!b")
    RUBY
      main = dump_when(program.pid) { leaf_of(_1) == "Regexp#match?" }["threads"][0]

      assert_equal %w[running Object#validate], [main["state"], names_in(main)[1]]
    end
  end

  def test_a_loop_in_jit_code_has_its_line
    need_yjit
    listening(<<~RUBY, "--yjit", "--yjit-call-threshold=1") do |program|
      def count(number)
        number ^= 1 while number >= 0
      end
      def start(number) = count(number)
      ready
      [-1, -1, 0].each { start(_1) }
    RUBY
      found = dump_when(program.pid) { leaf_of(_1) == "Object#count" }

      assert_equal [2, 4], found["threads"][0]["stack"].first(2).map { _1["line"] }
    end
  end

  needs :dump_without_gvl
  def test_c_code_that_keeps_the_gvl_is_found_and_not_interrupted
    listening(<<~RUBY, "-W0", "-r#{ROOT}/test/support/libc") do |program|
      #{DEADLOCK}
      def block_in_c = Libc.usleep(2_000_000_000, gvl: true)
      named_thread("hungry") { loop { Thread.pass } }
      ready
      VernierRs.request("import", labels: { tenant: :acme }) { block_in_c }
      puts "interrupted"
    RUBY
      found = dump_when(program.pid) { leaf_of(_1) == "Fiddle::Function#call" }
      main = found["threads"].first

      assert_equal [true, 1], [found["stuck"], found["deadlocks"].size]
      assert_equal %w[main running import acme],
                   [main["name"], main["state"], main["request"]["name"], main["labels"]["tenant"]]
      assert_includes names_in(main), "Object#block_in_c"
      assert_equal ["gvl_wait", ["main"]], thread_in(found, "hungry").values_at("state", "holders")
      assert_match(/^Stuck +main has had the GVL .* in Fiddle::Function#call/,
                   live("dump", program.pid).out)
      assert_match(/keeps the GVL/, live("record", program.pid, "-d", 0.1).err)
      refute program.output.wait_readable(0)
    end
  end

  needs :dump_without_gvl
  def test_a_stuck_process_that_has_run_a_ractor_says_what_is_missing
    listening(<<~RUBY, "-W0", "-r#{ROOT}/test/support/libc") do |program|
      ractor_value(Ractor.new { 1 })
      def block_in_c = Libc.usleep(2_000_000_000, gvl: true)
      ready
      block_in_c
    RUBY
      found = dump_when(program.pid) { leaf_of(_1).start_with?("Fiddle::Function#") }
      is_named = leaf_of(found) == "Fiddle::Function#call"

      assert_includes names_in(found["threads"][0]), "Object#block_in_c"
      assert_equal !is_named, found["notes"].any?(/names of C methods/)
    end
  end

  needs :thread_clocks
  def test_computing_without_the_gvl_is_told_from_waiting
    listening("named_thread('zip') { loop { compress(40) } }; ready; sleep") do |program|
      zip = thread_in(dump_when(program.pid) { thread_in(_1, "zip")["state"] == "native" }, "zip")

      assert_equal "Zlib::Deflate.deflate", names_in(zip).first
    end
  end

  def test_requests_and_labels_are_read_with_no_profile_running
    started = now
    listening(<<~RUBY, *rails_flags) do |program|
      require "rack"
      app = VernierRs::Middleware.new(->(_) { parked_thread("helper") { sleep }; ready; sleep })
      VernierRs.with_labels(outer: 1, hidden: 2, "taken" => 3) do
        VernierRs.with_labels(hidden: :inner, "taken" => nil, kind: Comparable, other: Object.new) do
          app.call(Rack::MockRequest.env_for("/orders/42", "HTTP_X_REQUEST_ID" => "a1"))
        end
      end
    RUBY
      waited = timed { sleep 0.2 }
      main, helper = dump(program.pid).then { |found| %w[main helper].map { thread_in(found, _1) } }

      assert_equal ["GET /orders/:id", "a1"], main["request"].values_at("name", "id")
      assert_includes waited..(now - started), main["request"]["seconds"]
      assert_equal({ "outer" => "1", "hidden" => "inner", "kind" => "Comparable", "method" => "GET",
                     "other" => "#<Object>", "route" => "/orders/:id" }, main["labels"])
      assert_equal [main["labels"], nil], helper.values_at("labels", "request")
    end
  end

  def test_a_label_that_only_looks_like_a_request_is_named_by_its_class
    listening(<<~RUBY) do |program|
      Pair = Struct.new(:verb, :path)
      Call = Class.new { def initialize = (@verb, @env, @path = "GET", {}, "/orders") }
      VernierRs.with_labels(pair: Pair.new("GET", "/orders"), call: Call.new) { ready; sleep }
    RUBY
      assert_equal({ "pair" => "#<Pair>", "call" => "#<Call>" },
                   thread_in(dump(program.pid), "main")["labels"])
    end
  end

  def test_a_wait_has_a_length_only_while_a_profile_runs
    listening(<<~RUBY) do |program|
      parked_thread("consumer") { Queue.new.pop }
      ready
      $stdin.gets
      VernierRs.start_profile(interval: 10_000)
      puts "started"
      sleep
    RUBY
      assert_nil thread_in(dump(program.pid), "consumer")["seconds"]
      started = now
      tell(program)
      waited = timed { sleep 0.2 }
      seconds = thread_in(dump(program.pid), "consumer")["seconds"]

      assert_includes waited..(now - started), seconds
    end
  end

  def test_the_text_folds_what_repeats_and_escapes_names
    listening(<<~'RUBY') do |program|
      queue = Queue.new
      7.times { |number| parked_thread("pool #{number}") { queue.pop } }
      parked_thread("deep\e[2J") { nested(200) { sleep } }
      ready
      sleep
    RUBY
      folded, full = [[], ["--full"]].map { succeeded(live("dump", program.pid, *_1)).out }

      assert_includes folded, "pool 0, pool 1, pool 2, pool 3 and 3 more: waiting on a queue"
      assert_includes folded, "… the last 1 frame, 200 more times"
      assert_includes folded, "deep\\u{1b}[2J: waiting in a sleep"
      assert_equal [7, 201], [full.scan("on a queue").size, full.scan("Work#nested").size]
    end
  end
end
