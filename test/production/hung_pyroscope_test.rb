# frozen_string_literal: true

require "test_helper"
require "support/pyroscope_stand_in"

# A server that hangs holds up no exit for long, and a healthy one still gets the last period.
class HungPyroscopeTest < ProfilerTest
  WAYS_OUT = ["exit", "exit!(0)", "exec('true')", "Process.daemon(true, true); exit!(0)",
              "flushers.each(&:stop)"].freeze
  PRELUDE = <<~RUBY
    def flusher(url, name = "p", interval: 30)
      VernierRs::Flusher.new(VernierRs::Collector.new(:wall), interval:, pattern: "\#{name}-%{pid}.json",
                             on_flush: VernierRs::Pyroscope.new(url:, app: "shop")).start
    end
  RUBY

  # The kernel accepts connections for it, and nothing answers.
  def setup = @deaf = TCPServer.new("127.0.0.1", 0)

  def teardown
    [@deaf, @healthy].each { _1&.close }
    super
  end

  def test_every_way_out_gives_up_on_a_hung_server_and_loses_nothing_else
    WAYS_OUT.each do |way_out|
      outcome = run_program(<<~RUBY)
        flushers = [flusher(#{healthy.url.inspect}, "a"), flusher(#{deaf("http")}, "b"),
                    flusher(#{deaf("https")}, "c")]
        File.write("pid", $$)
        first_work(0.02)
        #{way_out}
      RUBY

      assert_match(/didn't answer: the flusher can't wait/, outcome.err, way_out)
      assert_match(/can't be reached: the flusher can't wait/, outcome.err, way_out)
      refute_match(/hasn't finished/, outcome.err)
      assert_equal 3, Dir[path("?-#{File.read(path("pid"))}.json")].size, way_out
      refute_empty healthy.pushes.slice!(0..), way_out
    end
  end

  # Each sink waits for the other, so neither would finish if the flushers stopped in turn.
  def test_the_flushers_of_an_exit_wait_side_by_side
    outcome = run_program(<<~RUBY)
      queues = [Queue.new, Queue.new]
      [queues, queues.reverse].each do |own, other|
        on_flush = ->(_) { (other << true) && own.pop && print("met ") }
        VernierRs::Flusher.new(VernierRs::Collector.new(:wall), on_flush:).start
      end
    RUBY

    assert_equal ["met met ", ""], [outcome.out, outcome.err]
  end

  only_if PRELOAD
  def test_a_name_lookup_that_hangs_is_given_up_too
    library = c_library("lookup", "#include <unistd.h>\nint getaddrinfo() { for (;;) pause(); }")
    env = { "LD_PRELOAD" => library, "http_proxy" => nil, "HTTP_PROXY" => nil }
    outcome = run_program('flusher("http://pyroscope.invalid"); first_work(0.02)', env:)

    assert_match(/can't be reached: the flusher can't wait/, outcome.err)
  end

  def test_a_short_lived_fork_sends_its_period_and_waits_for_no_answer
    @healthy = PyroscopeStandIn.new(answers: [:stall])
    outcome = run_program(<<~RUBY)
      flusher(#{healthy.url.inspect})
      2.times { Process.wait(fork { first_work(0.02) || exit!(0) }) }
    RUBY

    assert_equal ["", 3, 2], [outcome.err, healthy.arrivals.size, healthy.pushes.size]
  end

  def test_a_fork_does_not_try_a_server_that_its_parent_found_hanging
    outcome = run_program(<<~RUBY)
      require "net/http"
      flusher(#{deaf("http")}, interval: 0.3)
      sleep 3
      Process.wait(fork { first_work(0.02) })
    RUBY

    assert_match(/hangs, so a fork doesn't wait for it/, outcome.err)
  end

  def test_a_push_leaves_no_thread_in_the_program
    outcome = run_program(<<~RUBY)
      flusher(#{healthy.url.inspect}).tap { sleep 0.02 }.stop
      p Thread.list.size
    RUBY

    assert_equal ["1\n", 1], [outcome.out, healthy.pushes.size]
  end

  private

  def healthy = @healthy ||= PyroscopeStandIn.new

  def deaf(scheme) = "#{scheme}://127.0.0.1:#{@deaf.addr[1]}".inspect

  def run_program(source, env: {}) = succeeded(run_script(PRELUDE + source, env:))
end
