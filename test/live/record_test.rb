# frozen_string_literal: true

require "test_helper"

class RecordTest < ProfilerTest
  all_need :listen

  BUSY = "ready; loop { VernierRs.request('sum') { first_work(0.01) } }"

  def recorded(name = "p.json.gz") = VernierRs::Result.load(path(name))

  def record(pid, *flags) = succeeded(live("record", pid, "-o", "p.json.gz", *flags))

  def test_it_records_for_a_duration_and_the_client_writes_the_file
    listening("Dir.chdir('/'); #{BUSY}") do |program|
      outcome = nil
      took = timed do
        outcome = record(program.pid, *%w[--duration 0.5 --interval 2000 --metadata build=7])
      end
      result = recorded

      assert_includes 0.5..took, result.elapsed_seconds
      assert_equal [program.pid, 2000, { build: "7" }],
                   [result.pid, *result.meta.values_at(:interval, :user_metadata)]
      assert_operator seconds_in(result, "first_work"), :>, 0.4
      assert_equal ["sum"], result.requests.map { _1[:name] }.uniq
      assert_equal 0, result.time_breakdown[:blocked].round(1), "the session's own wait"
      assert_match(/hottest methods.*Wrote .*p.json.gz/m, outcome.err)
    end
  end

  needs :malloc
  def test_it_finds_what_c_code_takes_from_now_on
    leak = "loop { Fiddle.malloc(1 << 20) && sleep(0.01) }"
    listening("$VERBOSE = nil; require 'fiddle'; ready; #{leak}") do |program|
      outcome = record(program.pid, *%w[--mode malloc --duration 0.5])

      assert_match(/ → \S+ \(fiddle.so\)/, outcome.err)
      assert_operator recorded.total_bytes, :>=, 1 << 20
    end
  end

  def test_ctrl_c_ends_it_and_a_kill_loses_only_the_last_period
    listening(BUSY) do |program|
      in_background("record", program.pid, "-o", "p.json.gz") do |client, output|
        assert_match(/until Ctrl-C/, output.gets)
        sleep 0.2
        Process.kill(:INT, client.pid)

        assert_match(/Wrote/, output.read)
        assert_predicate client.value, :success?
      end
      in_background(*%W[record #{program.pid} -o f.json.gz --flush-interval
                        0.1]) do |client, output|
        await { File.exist?(path("f.json.gz")) && recorded("f.json.gz").elapsed_seconds > 0.3 }
        Process.kill(:KILL, program.pid)

        assert_match(/as if it had been killed/, output.read)
        refute_predicate client.value, :success?
      end
      %w[p f].each { assert_operator seconds_in(recorded("#{_1}.json.gz"), "first_work"), :>, 0.1 }
    end
  end

  def test_a_process_that_ends_sends_what_was_recorded
    ["exit", "exit!(0)", "exec('true')"].each do |ending|
      source = "ready; $stdin.gets; Process.wait(fork { nil }); first_work(0.1); #{ending}"
      listening(source) do |program|
        in_background("record", program.pid, "-o", "p.json.gz") do |client, output|
          output.gets
          program.input.puts

          assert_match(/it exited/, output.read)
          assert_equal [true, true], [client, program.waiter].map { _1.value.success? }
        end
        assert_operator seconds_in(recorded, "first_work"), :>, 0.08, ending
        assert_empty program.output.read
      end
    end
  end

  def test_a_client_that_misbehaves_during_the_exit_does_not_stop_the_collector_twice
    listening(<<~RUBY) do |program|
      VernierRs::Collector.prepend(Module.new do
        def stop = (sleep(0.3) if Thread.current == Thread.main).then { super }
      end)
      ready
      $stdin.gets
    RUBY
      kinds = connect(program.pid, :record) do |socket|
        replies(socket, "started")
        program.input.puts
        replies(socket, "warning")
        offer(socket, "garbage")
        replies(socket).map(&:first)
      end

      assert_equal %w[profile end], kinds.last(2)
    end
  end

  def test_other_modes_take_their_options
    source = "$kept = []; Kept = Class.new; ready; loop { $kept << Kept.new; spin 0.001 }"
    listening(source) do |program|
      record(program.pid, *%w[-d 0.3 --mode retained --no-gc --interval 9000])

      assert_operator recorded.by_class.dig("Kept", :objects), :>, 10
      record(program.pid, *%w[-d 0.3 --mode cpu --allocation-interval 1 --hooks memory_usage])

      assert_equal [:cpu, true], [recorded.meta[:mode], recorded.by_class.key?("Kept")]
      refute program.output.wait_readable(0), "the program's own output"
    end
  end

  def test_bad_flags_are_refused_before_anything_is_recorded
    { %w[-d soon] => /--duration must be/, %w[--mode fast] => /--mode must be/,
      %w[-o missing/p.json] => /--output/, %w[--fetch -d 1] => /--fetch records nothing/,
      %w[--hooks Object] => /--hooks must be/ }.each do |flags, message|
      listening("ready; sleep") do |program|
        outcome = live("record", program.pid, *flags)

        assert_equal 2, outcome.status.exitstatus
        assert_match message, outcome.err
      end
    end
  end

  def test_it_fetches_a_running_window
    listening(<<~RUBY) do |program|
      ready
      $stdin.gets
      collector = VernierRs::Collector.new(:wall, window: 600).tap(&:start)
      first_work(0.1)
      puts "worked"
      $stdin.gets
      p collector.state
    RUBY
      assert_match(/keeps no window/, live("record", program.pid, "--fetch").err)
      tell(program)
      record(program.pid, "--fetch")

      assert_operator seconds_in(recorded, "first_work"), :>, 0.08
      assert_equal ":running", tell(program)
    end
  end

  def test_children_are_recorded_into_one_file
    listening("2.times { fork { loop { first_work } } }; ready; sleep") do |program|
      await { Dir.children(sockets).size == 3 }
      record(program.pid, "--children", "-d", 0.3)
      threads = JSON.parse(recorded.to_firefox)["threads"]

      assert_equal Dir.children(sockets).map(&:to_i).sort, threads.map { _1["pid"].to_i }.uniq.sort
    end
  end

  needs :heap_snapshot
  def test_a_clusters_total_counts_a_shared_page_once
    listening("TEXT = 'x' * 90_000_000; 2.times { fork { sleep } }; ready; sleep") do |program|
      await { Dir.children(sockets).size == 3 }
      report = succeeded(live("heap", program.pid, "--children", "-o", "p.json.gz")).err

      assert_operator recorded.memory[:rss], :>, 2.7e8
      assert_includes 9e7..1.7e8, recorded.sharing[:pss]
      assert_match(/^PSS +\S+ MB is what the 3 processes really use/, report)
      assert_includes 90..170, Float(live("ps").out[/in all +(\S+) MB/, 1])
    end
  end

  needs :heap_snapshot
  def test_heap_names_the_holder_in_an_idle_process
    listening("CACHE = Array.new(20_000) { 'x' * 1000 }; ready; sleep") do |program|
      outcome = succeeded(live("heap", program.pid, "-o", "p.json.gz"))

      assert_match(/held by.*CACHE/m, outcome.err)
      assert_match(/CACHE/, recorded.holders.first[:path].first)
      assert_in_delta 21_000_000, recorded.holders.first[:bytes], 1e6
    end
  end
end
