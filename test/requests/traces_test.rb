# frozen_string_literal: true

require "test_helper"

# Trace ids in records, and what they select.
class TracesTest < ProfilerTest
  TRACE = "0af7651916cd43dd8448eb211c80319c"
  OTHER = "4bf92f3577b34da6a3ce929d0e0e4736"
  PARENT = "b7ad6b7169203331"

  def test_a_record_has_the_trace_of_a_valid_traceparent_and_no_other_text
    valid = ["00-#{TRACE}-#{PARENT}-01", "00-#{TRACE}-#{PARENT}-00".b, "cc-#{TRACE}-#{PARENT}-01-x"]
    invalid = [nil, "", 1, TRACE, "00-#{TRACE}-#{PARENT}-01-x", "ff-#{TRACE}-#{PARENT}-01",
               "00-#{"0" * 32}-#{PARENT}-01", "00-#{TRACE}-#{"0" * 16}-01",
               "00-#{TRACE.upcase}-#{PARENT}-01", "00-#{TRACE}-#{PARENT}-01\nx",
               "00-#{"ann@example.com".ljust(32, "a")}-#{PARENT}-01", "\xff" * 55]
    result = VernierRs.profile { (valid + invalid).each { |header| get(header) { nil } } }

    assert_equal ([TRACE] * valid.size) + ([nil] * invalid.size),
                 result.requests.map { _1[:trace_id] }
  end

  def test_a_request_inside_another_is_in_its_trace
    result = VernierRs.profile { in_trace(TRACE) { VernierRs.request("step") { nil } } }

    assert_equal([TRACE] * 2, result.requests.map { _1[:trace_id] })
  end

  def test_a_trace_id_selects_all_of_its_requests_and_nothing_between_them
    result = VernierRs.profile do
      in_trace(TRACE) { first_work(0.03) }
      in_trace(OTHER) { second_work(0.1) }
      Thread.new { in_trace(TRACE) { sleep 0.05 } }.join
      in_trace(TRACE) { first_work(0.03) }
    end

    [TRACE, TRACE.upcase, TRACE.delete_prefix("0")].each do |id|
      part = result.select(request: id)

      assert_equal([TRACE] * 3, part.requests.map { _1[:trace_id] })
      assert_time part.requests.sum { _1[:seconds] }, seconds_in(part)
      assert_time 0, seconds_in(part, "second_work") + seconds_in(part, "Thread#join")
    end
    error = assert_raises(VernierRs::Error) { result.select(request: TRACE.reverse) }
    assert_match(/has the id "#{TRACE.reverse}"/, error.message)
  end

  def test_the_command_finds_a_trace_in_each_file_of_a_folder_that_has_it
    Dir.mkdir(path("all"))
    [TRACE, OTHER, TRACE].each_with_index do |trace, index|
      VernierRs.profile(out: path("all/#{index}.json.gz")) do
        in_trace(trace) { trace == TRACE ? first_work(0.02) : second_work(0.02) }
      end
    end
    succeeded(vernier_rs("convert", "all", "--request", TRACE[1..].upcase, "--output", "one.json"))
    part = VernierRs::Result.load(path("one.json"))

    assert_equal [2, 0], [part.requests.size, seconds_in(part, "second_work")]
  end

  private

  def in_trace(trace, &) = get("00-#{trace}-#{PARENT}-01", &)

  def get(header, &work)
    app = ->(_env) { [200, {}, []].tap { work.call } }
    VernierRs::Middleware.new(app).call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/orders",
                                        "HTTP_TRACEPARENT" => header)
  end
end
