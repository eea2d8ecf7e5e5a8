# frozen_string_literal: true

require "test_helper"
require "net/http"
require "socket"

class KindsTest < ProfilerTest
  PAUSE = 0.3

  def later(&)
    Thread.new do
      sleep(PAUSE)
      yield
    end
  end

  def on_queue = Queue.new.tap { |queue| later { queue << 1 } }.pop

  def on_full_queue = SizedQueue.new(1).push(1).tap { |queue| later { queue.pop } }.push(2)

  def on_condition = Mutex.new.then { |m| m.synchronize { ConditionVariable.new.wait(m, PAUSE) } }

  def on_pipe = IO.pipe.then { |reader, writer| later { writer.close } && reader.read }

  def on_select = IO.pipe { |reader, _| IO.select([reader], nil, nil, PAUSE) } # rubocop:disable Lint/IncompatibleIoSelectWithFiberScheduler

  def in_sleep = sleep(PAUSE)

  def on_system = system("sleep", PAUSE.to_s)

  def on_child = Process.wait(spawn("sleep", PAUSE.to_s))

  def on_thread = later { nil }.join

  {
    on_queue: :queue, on_full_queue: :queue, on_condition: :queue, on_pipe: :io, on_select: :io,
    in_sleep: :sleep, on_system: :process, on_child: :process, on_thread: :thread
  }.each do |name, kind|
    define_method("test_a_wait_#{name}_has_its_kind_and_length_and_no_holder") do
      result, clock = profile_timed { VernierRs.with_labels(job: "a") { send(name) } }
      own = result.select(thread: Thread.current)
      starting = own.time_breakdown.values_at(:running, :native, :gc).sum
      wait = assert_waited(own, "##{name}", kind, clock - starting).first

      assert_equal [{ job: "a" }, []], wait.values_at(:labels, :holders)
    end
  end

  def test_the_report_names_the_applications_line_and_what_is_at_the_other_end
    server = TCPServer.new("127.0.0.1", 0)
    replier = later { server.accept.tap { _1.write("HTTP/1.1 204 None\r\n\r\n") } }
    line = __LINE__ + 1
    result = VernierRs.profile { Net::HTTP.new("127.0.0.1", server.addr[1], nil).get("/") }
    [replier.value, server].each(&:close)

    [view(result), view(result, "--waits"), result.to_markdown, result.to_html].each do |report|
      assert_match(/on HTTP, at KindsTest#test_the_report.*kinds_test.rb:#{line}/, report)
    end
  end

  def test_the_api_and_the_report_agree_and_are_largest_first
    result = VernierRs.profile { in_sleep && sleep(0.05) }
    rows = view_json(result, "--waits")["wait_sites"].first(2)

    assert_equal result.waits.first(2).map { _1[:seconds].round(6) },
                 rows.map { _1["waited"].round(6) }
    assert_equal %w[sleep waiter], rows.first.values_at("kind", "role")
    assert_operator rows.first["waited"], :>=, rows.last["waited"]
  end

  def test_the_json_report_keeps_its_table_of_blocked_methods
    row = view_json(VernierRs.profile { in_sleep })["waits"].first

    assert_equal "Kernel#sleep", row["name"]
    assert_equal %w[name self self_share total total_share], row.keys.sort
  end

  def test_only_wall_time_has_waits
    result = VernierRs.profile(mode: :cpu, out: path("cpu.json")) { spin(0.01) }

    assert_match(/needs .* wall mode/, assert_raises(VernierRs::Error) { result.waits }.message)
    assert_match(/--waits needs wall time/, vernier_rs("view", "--waits", "cpu.json").err)
  end
end
