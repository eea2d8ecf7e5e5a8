# frozen_string_literal: true

require "test_helper"
require "support/pyroscope_stand_in"
require "support/small_scheduler"

# Debian has no OpenTelemetry, so these run on its SDK only where that is installed.
class OpenTelemetryTest < ProfilerTest
  ATTRIBUTE = "pyroscope.profile.id"

  def test_a_record_has_the_current_spans_trace_with_no_set_up
    with_tracer(linked: false) do
      outer = inner = nil
      result = VernierRs.profile do
        outer = in_span { get("00-#{"a" * 32}-#{"b" * 16}-01") { nil } }
        get { inner = in_span { VernierRs.name_request("GET /named") } }
        VernierRs.request("untraced") { nil }
      end

      assert_equal [[trace_of(outer), trace_of(inner), nil], nil],
                   [result.requests.map { _1[:trace_id] }, outer.attributes[ATTRIBUTE]]
    end
  end

  def test_a_record_takes_the_trace_of_its_own_span_wherever_that_begins
    with_tracer do
      spans = []
      result = VernierRs.profile do
        get { spans << in_span { nil } }
        get { in_span(kind: :client) { nil } }
        in_span { VernierRs.request("job") { spans << in_new_trace(:consumer) { nil } } }
        spans << in_span(kind: :server) { get { in_new_trace(:consumer) { nil } } }
      end

      assert_equal(spans.map { trace_of(_1) }.insert(1, nil), result.requests.map { _1[:trace_id] })
    end
  end

  def test_the_outermost_span_has_its_samples_and_its_childrens_in_pyroscope
    with_tracer do
      root = child = nil
      result = VernierRs.profile(allocation_interval: 1) do
        root = in_span do
          child = in_span { first_work(0.03) }
          Thread.new { sleep 0.03 }.join
          VernierRs.with_labels(span_id: "own", profile_id: "own") { 12.digits && spin(0.01) }
        end
        second_work(0.03)
      end
      server = pushed(result)

      assert_equal([id_of(root), nil], [root, child].map { _1.attributes[ATTRIBUTE] })
      assert_equal([id_of(root), id_of(root), id_of(root), nil],
                   %w[first_work #sleep #digits second_work].map { span_of(server, _1) })
      assert_equal result.total_weights * 500_000, server.pushes.first.total
    end
  end

  def test_a_span_has_its_samples_in_every_period_even_if_it_began_before_the_profile
    with_tracer do
      collector = VernierRs::Collector.new(:wall)
      periods = []
      span = in_span do
        Thread.new { collector.start }.join
        3.times { first_work(0.02) || (periods << collector.flush) }
      end
      collector.stop

      periods.each { assert_equal id_of(span), span_of(pushed(_1), "first_work") }
    end
  end

  def test_fibers_that_take_turns_keep_their_spans_apart
    with_tracer do
      spans = {}
      result = VernierRs.profile do
        SmallScheduler.run do
          %w[first_work second_work].each do |work|
            turns = proc { 5.times { send(work, 0.02) || sleep(0.001) } }
            Fiber.schedule { spans[work] = in_span { get(&turns) } }
          end
        end
      end
      server = pushed(result)

      spans.each { |work, span| assert_equal id_of(span), span_of(server, work) }
      part = result.select(request: trace_of(spans["first_work"]))
      assert_equal 1, part.requests.size
      assert_time 0, seconds_in(part, "second_work")
      assert_time seconds_in(result, "first_work"), seconds_in(part, "first_work")
    end
  end

  def test_a_thread_that_outlives_a_span_loses_it
    with_tracer do
      result = VernierRs.profile do
        gate = Queue.new
        helper = nil
        in_span { helper = parked_thread("helper") { gate.pop && second_work(0.02) } }
        (gate << true) && helper.join
      end

      assert_nil span_of(pushed(result), "second_work")
    end
  end

  def test_a_span_that_is_not_recorded_gives_its_trace_and_links_no_sample
    with_tracer do
      ids = OpenTelemetry::Trace::SpanContext.new(trace_id: "t" * 16, span_id: "s" * 8)
      span = OpenTelemetry::Trace.non_recording_span(ids)
      result = VernierRs.profile do
        get { OpenTelemetry::Trace.with_span(span) { first_work(0.02) } }
      end

      assert_equal ["74" * 16, nil],
                   [result.requests.first[:trace_id], span_of(pushed(result), "first_work")]
    end
  end

  def test_one_command_shows_a_span_that_is_in_no_request_by_either_id
    with_tracer do
      Dir.mkdir(path("all"))
      collector = VernierRs::Collector.new(:wall).tap(&:start)
      save = ->(name) { collector.flush.write(out: path("all/#{name}.json.gz")) }
      in_span { get { Queue.new.pop(timeout: 0.02) } }
      span = in_span { first_work(0.02) || (save.call("a") && sleep(0.02)) }
      in_span { Queue.new.pop(timeout: 0.02) }
      save.call("b")

      [trace_of(span), id_of(span)].each do |id|
        report = succeeded(vernier_rs("view", "all", "--request", id)).out

        assert_equal([true, true, false], %w[spin #sleep Queue].map { report.include?(_1) })
      end
    end
  end

  def test_ids_use_up_no_label_sets_and_make_no_series
    with_tracer do
      last = nil
      result = VernierRs.profile do
        11_000.times { in_span { get { nil } } }
        last = in_span { get { first_work(0.02) } }
      end
      server = pushed(result)

      assert_equal [{ method: "GET", route: "/orders" }], result.requests.map { _1[:labels] }.uniq
      assert_equal 11_001, result.requests.uniq { _1[:trace_id] }.size
      assert_operator server.series.size, :<, 20
      assert_equal id_of(last), span_of(server, "first_work")
    end
  end

  def test_spans_that_are_never_left_overflow_no_stack
    with_tracer do
      result = VernierRs.profile do
        20_000.times do
          span = tracer.start_root_span("lost")
          OpenTelemetry::Context.attach(OpenTelemetry::Trace.context_with_span(span))
        end
        first_work(0.02)
      end

      assert_equal id_of(OpenTelemetry::Trace.current_span), span_of(pushed(result), "first_work")
    end
  end

  private

  def with_tracer(linked: true)
    isolated do
      $VERBOSE = nil
      load_opentelemetry
      require "vernier_rs/opentelemetry" if linked
      yield
    end
  end

  def load_opentelemetry
    require "opentelemetry/sdk"
    OpenTelemetry.tracer_provider = OpenTelemetry::SDK::Trace::TracerProvider.new
  rescue LoadError
    require "support/small_opentelemetry"
    $LOADED_FEATURES << "opentelemetry.rb"
  end

  def tracer = OpenTelemetry.tracer_provider.tracer("test")

  # Returns the span.
  def in_span(**options, &work) = tracer.in_span("work", **options) { |span| span.tap(&work) }

  def in_new_trace(kind, &work)
    tracer.start_root_span("job", kind:).tap { OpenTelemetry::Trace.with_span(_1, &work) }
  end

  def trace_of(span) = span.context.hex_trace_id

  def id_of(span) = span.context.hex_span_id

  def get(traceparent = nil, &work)
    app = ->(_env) { [200, {}, []].tap { work.call } }
    VernierRs::Middleware.new(app).call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/orders",
                                        "HTTP_TRACEPARENT" => traceparent)
  end

  def pushed(result)
    server = PyroscopeStandIn.new
    VernierRs::Pyroscope.new(url: server.url, app: "shop").call(result)
    server
  ensure
    server.close
  end

  # The span that has the most of that method. A tick that was missed may borrow a recent stack.
  def span_of(server, method)
    samples = server.pushes.flat_map(&:samples).select { _1.frames.any?(/#{method}\z/) }
    samples.group_by(&:span_id).max_by { |_, own| own.sum { _1.amounts.first } }.first
  end
end
