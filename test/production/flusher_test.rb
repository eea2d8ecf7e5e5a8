# frozen_string_literal: true

require "test_helper"
require "pathname"

class FlusherTest < ProfilerTest
  Lines = Class.new(Array) { alias_method :warn, :<< }

  def setup
    @results = []
    @log = Lines.new
    @threads = own_threads
  end

  def test_every_period_reaches_both_sinks_and_nothing_is_left_running
    value = flusher(pattern: path("%{pid}/new/p-%{index}.json.gz")).run do
      await { @results.size >= 3 } && :value
    end
    files = Array.new(@results.size) do |index|
      VernierRs::Result.load(path("#{Process.pid}/new/p-#{index}.json.gz"))
    end

    assert_equal [:value, [], @results.map(&:total_weights)],
                 [value, @log, files.map(&:total_weights)]
    assert_equal(Array.new(files.size) { [_1, 0] },
                 files.map { _1.meta[:flush].values_at(:index, :lost) })
    assert_whole VernierRs::Result.merge(files)
    await { (own_threads - @threads).empty? }
    assert_sampler_gone
  end

  def test_only_the_newest_of_its_own_files_are_kept
    File.write(path("p-0.pb.gz"), "not ours")
    flusher(pattern: path("p-%{index}.pb.gz"), keep: 2).run { await { @results.size >= 4 } }

    assert_equal [0, @results.size - 2, @results.size - 1].map { "p-#{_1}.pb.gz" }.sort,
                 Dir.children(folder).sort
    assert_equal "not ours", File.read(path("p-0.pb.gz"))
  end

  def test_names_from_the_same_second_lose_no_period_and_a_fixed_name_has_the_latest
    flusher(pattern: path("a/%{isotime}_%{unixtime}.json")).run { await { @results.size >= 4 } }

    dated = Dir.children(path("a")).grep(/\A\d{8}T\d{6}Z_\d{10}(-\d+)?\.json\z/)
    assert_equal @results.size, dated.size
    flusher(pattern: Pathname(path("b/latest.json")), keep: 1).run { sleep 0.1 }

    assert_equal [%w[latest.json], @results.last.started_at],
                 [Dir.children(path("b")), VernierRs::Result.load(path("b/latest.json")).started_at]
  end

  def test_stop_is_prompt_and_leaves_a_collector_that_the_program_started
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    started = flusher(collector, interval: 3600, priority: -1).start
    first_work(0.02)
    started.stop.stop

    assert_equal 1, @results.size
    assert_equal @results.first.end_time, collector.stop.started_at
  end

  def test_a_pause_records_and_flushes_nothing
    paused = flusher(interval: 0.2).start.pause
    first_work(0.5)
    count = @results.size
    paused.resume
    second_work(0.05)
    paused.stop
    whole = VernierRs::Result.merge(@results)

    assert_operator count, :<=, 1
    assert_equal([false, true], %w[first_work second_work].map { seconds_in(whole, _1).positive? })
  end

  def test_a_sink_that_fails_is_logged_and_counted
    errors = [RuntimeError.new("no\e[2J"), NotImplementedError.new("nor this"), SystemExit.new]
    on_flush = ->(result) { errors.empty? ? @results << result : raise(errors.shift) }
    flusher(on_flush:).run do
      await { @results.size >= 12 }
    end

    assert_match(/on_flush failed, and a period is lost: no\S+2J \(RuntimeError\)\z/, @log.first)
    refute_includes @log.first, "\e"
    assert_equal [3, @log.size], [@log.grep(/failed/).size, @results.last.meta[:flush][:lost]]
  end

  def test_a_sink_that_hangs_holds_up_neither_the_files_nor_the_stop
    gate = Queue.new
    on_flush = ->(result) { gate.pop || (@results << result) }
    flusher(pattern: path("%{index}.json"), on_flush:).run do
      await { @log.size >= 3 }
    end
    files = Dir.children(folder).map { VernierRs::Result.load(path(_1)) }.sort_by(&:started_at)

    assert_match(/on_flush is 8 periods behind/, @log.first)
    assert_match(/on_flush hasn't finished, with 8 more periods waiting/, @log.last)
    assert_operator files.last.meta[:flush][:lost], :>=, 3
    gate.close
    await { @results.size == 9 }
  end

  def test_it_flushes_at_every_kind_of_exit_and_in_each_forked_child
    script = <<~RUBY
      collector = VernierRs::Collector.new(:wall, hooks: :memory_usage)
      VernierRs::Flusher.new(collector, pattern: "p-%{index}.json", interval: 3600).start
      first_work(0.03)
      [-> { exit }, -> { exit!(0) }, -> { exec("true") }].each do |ending|
        child = fork { collector.record_interval("child") { second_work(0.03) } || ending.call }
        puts Process.wait(child)
      end
    RUBY
    pids = succeeded(run_script(script)).out.split.map(&:to_i)
    results = ["p-0.json", *pids.map { "p-0-#{_1}.json" }].map { VernierRs::Result.load(path(_1)) }

    assert_equal pids, results.drop(1).map(&:pid)
    assert_equal([[true, false, 0], *[[false, true, 1]] * 3], results.map do |result|
      [*%w[first second].map { seconds_in(result, "#{_1}_work").positive? },
       markers(result.main_thread, "child").size]
    end)
  end

  def test_it_goes_on_in_a_daemon_and_stops_from_a_trap
    script = <<~RUBY
      collector = VernierRs::Collector.new(:wall)
      flusher = VernierRs::Flusher.new(collector, pattern: "%{pid}-%{index}.json").start
      Process.daemon(true, true)
      trap(:USR1) { flusher.stop && exit }
      second_work(0.03)
      Process.kill(:USR1, Process.pid) && sleep
    RUBY
    succeeded(run_script(script))
    results = Dir.children(folder).map { VernierRs::Result.load(path(_1)) }.sort_by(&:started_at)

    assert_equal([false, true], results.map { seconds_in(_1, "second_work").positive? })
  end

  def test_exit_in_a_trap_in_the_middle_of_a_reading_does_not_hang
    script = <<~RUBY
      hook = Class.new(Struct.new(:collector)) do
        %i[enable disable].each { define_method(_1) { nil } }
        def firefox_counters
          Thread.current == Thread.main && sleep(0.1) && Process.kill(:USR1, $$) && sleep(0.1)
        end
      end
      collector = VernierRs::Collector.new(:wall, hooks: hook)
      VernierRs::Flusher.new(collector, pattern: "%{index}.json", interval: 0.02).start
      trap(:USR1) { trap(:USR1, "IGNORE") && exit!(7) }
      collector.snapshot
    RUBY

    assert_equal 7, run_script(script).status.exitstatus
  end

  def test_it_starts_in_a_trap_and_exit_waits_for_a_stop_that_is_under_way
    script = <<~RUBY
      collector = VernierRs::Collector.new(:wall)
      flusher = VernierRs::Flusher.new(collector, on_flush: ->(_) { sleep(0.3) && puts("in") })
      trap(:USR1) { $started = flusher.start }
      Process.kill(:USR1, $$)
      sleep 0.01 until $started
      Thread.new { flusher.stop }
      sleep 0.1
    RUBY

    assert_equal "in\n", succeeded(run_script(script)).out
  end

  def test_a_flusher_whose_threads_are_ended_goes_on
    flusher.run do
      await { @results.any? }
      own_threads.select { _1.name.match?(/flusher|sink/) }.each(&:kill).each(&:join)
      count = @results.size

      assert(await { @results.size > count + 2 })
    end
  end

  def test_it_records_a_program_that_runs_in_an_older_at_exit_block
    File.write(path("runner.rb"), "at_exit { first_work(0.05); at_exit { second_work(0.05) } }")
    start = 'VernierRs::Flusher.new(VernierRs::Collector.new(:wall), pattern: "p.json").start'
    [["-r./runner", start], ["-W1", "require './runner'; #{start}"],
     ["-r./runner", "at_exit { #{start} }"]].each do |flag, script|
      succeeded(run_script(script, flag))

      %w[first_work second_work].each { assert_profile_of _1, path("p.json") }
    end
  end

  def test_on_flush_gets_a_period_before_an_older_at_exit_block_shuts_it_down
    outcome = run_script(<<~RUBY, "-r#{ROOT}/test/support/readings")
      include Readings
      is_open = true
      at_exit { (is_open = false) || second_work(0.05) }
      on_flush = ->(it) { p [is_open, *%w[first second].map { seconds_in(it, "\#{_1}_work") > 0 }] }
      VernierRs::Flusher.new(VernierRs::Collector.new(:wall), on_flush:).start
      first_work(0.05)
    RUBY

    assert_equal "[true, true, false]\n[false, false, true]\n", succeeded(outcome).out
  end

  def test_a_logger_that_blocks_does_not_hold_up_the_exit
    script = <<~RUBY
      logger = Object.new.tap { |object| def object.warn(_) = sleep }
      collector = VernierRs::Collector.new(:wall)
      VernierRs::Flusher.new(collector, interval: 0.02, on_flush: ->(_) { raise },
                                        logger:).start
      sleep 0.1
    RUBY
    succeeded(run_script(script))
  end

  def test_markers_do_not_pile_up_in_a_pause
    collector = VernierRs::Collector.new(:wall)
    paused = flusher(collector).start.pause
    flushed = lambda do
      collector.stack_table.current_stack && await { collector.stack_table.stack_count.zero? }
    end
    flushed.call
    collector.record_interval("in the pause") { nil }
    flushed.call
    paused.resume.stop

    assert_empty(@results.flat_map { markers(_1.main_thread, "in the pause") })
  end

  def test_markers_from_before_a_pause_are_kept
    collector = VernierRs::Collector.new(:custom)
    paused = flusher(collector).start
    collector.record_interval("before") { nil }
    paused.pause
    2.times do
      collector.stack_table.current_stack && await { collector.stack_table.stack_count.zero? }
    end
    paused.stop

    assert_equal(1, @results.sum { markers(_1.main_thread, "before").size })
  end

  def test_other_threads_run_while_a_period_is_encoded
    flusher(pattern: path("p.json.gz"), interval: 0.01).run do
      sinks = own_threads - @threads
      is_encoding = ->(sink) { sink.backtrace(0, 1)&.first&.match?(/['`.]write_result'/) }

      assert(await { (1..2000).any? { Thread.pass || sinks.any?(&is_encoding) } })
    end
  end

  def test_its_threads_have_the_priority_that_was_asked_for
    flusher(priority: -2).run do
      workers = (own_threads - @threads).reject { _1.name == "vernier_rs clock" }

      assert_equal [-2, -2], workers.map(&:priority)
    end
  end

  def test_a_file_that_cannot_be_written_is_logged_and_leaves_nothing_behind
    started = flusher(pattern: path("out/%{index}.json"))
    File.write(path("out"), "in the way")
    started.run do
      await { @log.any? }
      File.delete(path("out"))
      await { Dir[path("out/*.json")].any? }
    end

    assert_match(/a period is lost.*(Not a directory|File exists)/, @log.first)
    indexes = Dir.children(path("out")).map do |name|
      VernierRs::Result.load(path("out/#{name}")).meta[:flush][:index]
    end
    refute_includes indexes, 0
  end

  def test_bad_arguments_are_refused_at_once
    File.write(path("file"), "")
    [{ interval: 0 }, { pattern: "%{host}.json" }, { pattern: path("file/p.json") },
     { pattern: "a/" }, { keep: 1 }, { keep: 0, pattern: "p" }, { on_flush: 1 }, { logger: 1.0 },
     { priority: 9 }].each do |bad|
      error = assert_raises(ArgumentError) { flusher(**bad) }
      assert_match(/\A#{bad.keys.first} must be/, error.message)
    end
    assert_raises(ArgumentError) { flusher(on_flush: nil) }
    assert_raises(ArgumentError) { VernierRs::Collector.new(:wall, window: -1) }
  end

  private

  def flusher(collector = VernierRs::Collector.new(:wall), **options)
    VernierRs::Flusher.new(collector, interval: 0.03, on_flush: @results.method(:<<),
                                      logger: @log, **options)
  end
end
