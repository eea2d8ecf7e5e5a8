# frozen_string_literal: true

require "test_helper"

class RackRequestsTest < ProfilerTest
  def test_a_request_lasts_until_its_body_is_closed
    body = Enumerator.new { |out| first_work(0.03) || (out << "a") }
    result = VernierRs.profile do
      served = serve("/orders/12", "HTTP_X_REQUEST_ID" => "r1") { [201, {}, body] }.last

      assert_equal [true, false], %i[each call].map { served.respond_to?(_1) }
      Thread.new { served.each(&:itself) }.join
      2.times { served.close }
      second_work(0.02)
    end
    labelled = result.select(labels: { route: "/orders/:id" })

    assert_equal([["GET /orders/:id", "r1", 201]],
                 result.requests.map { _1.values_at(:name, :id, :status) })
    assert_operator result.requests.first[:seconds], :>=, 0.03
    assert_operator seconds_in(labelled, "first_work"), :>, 0
    assert_equal 0, seconds_in(labelled, "second_work")
  end

  def test_a_body_that_is_never_closed_ends_at_the_next_request_and_two_middlewares_make_one_record
    inner = VernierRs::Middleware.new(->(_) { [200, {}, [].each] })
    result = VernierRs.profile { serve("/a") { inner.call(_1) } && serve("/b") }

    assert_equal(["GET /a", "GET /b"], result.requests.map { _1[:name] })
  end

  def test_a_body_may_make_a_request_and_may_be_closed_after_its_thread_has_ended
    body = Enumerator.new { serve("/inner") && sleep(0.03) }
    result = VernierRs.profile do
      serve("/outer") { [200, {}, body] }.last.tap { _1.each(&:itself) }.close
      server = Thread.new { serve("/late") { 1000.times { Object.new } && [200, {}, body] } }
      server.value.last.close
    end
    outer, _inner, late = result.requests

    assert_operator outer[:seconds], :>=, 0.03
    assert_operator late[:allocations], :>=, 1000
  end

  def test_the_places_where_an_application_is_mounted_make_few_names
    isolated do
      mounts = ["/é".b, "/shops/1", "/shops/2", *("aa".."zz").map { "/#{_1}" }]
      result = VernierRs.profile do
        mounts.each { serve("/a", "SCRIPT_NAME" => _1, "sinatra.route" => "GET /café") }
      end
      counts = result.requests.map { _1[:name] }.tally

      assert_equal [1, 2, 658],
                   counts.values_at("GET /:id/café", "GET /shops/:id/café", "GET /*/café")
    end
  end

  def test_the_time_in_a_queue_is_read_in_each_spelling
    began = Time.now.to_r - 5
    headers = ["t=#{began.to_f.round(3)}", *[1e3, 1e6, 1e9].map { (began * _1).to_i.to_s },
               "t=#{(began * 1e6).to_i} D=12", "soon", "\xFF"]
    result = VernierRs.profile { headers.each { serve("/", "HTTP_X_REQUEST_START" => _1) } }
    *known, word, bytes = result.requests.map { _1[:queue_seconds] }

    known.each { assert_includes 4.99..(Time.now - Time.at(began) + 0.01), _1 }
    assert_equal [nil, nil], [word, bytes]
  end

  def test_slugs_and_scanners_make_few_names_and_do_not_crowd_out_real_routes
    isolated do
      VernierRs::Middleware.const_get(:Route)::SERVED.clear
      result = VernierRs.profile(interval: 100) do
        ("aaa".."azz").each { |word| serve("/#{word}.php") { [404, {}, []] } }
        serve("/orders") { first_work(0.02) || [200, {}, []] }
        ("aaa".."azz").each { |word| serve("/blog/#{word}") }
        serve("/users/ann") { |env| (env["sinatra.route"] = "GET /users/:name") && [200, {}, []] }
      end
      counts = result.requests.map { _1[:name] }.tally

      assert_equal [676, 1, 477, 1],
                   counts.values_at("GET (not found)", "GET /orders", "GET (other)",
                                    "GET /users/:name")
      assert_operator seconds_in(result.select(labels: { route: "/orders" }), "first_work"), :>, 0
    end
  end

  def test_no_word_of_the_path_is_a_label_until_a_router_has_had_its_say
    isolated do
      rails = { "action_dispatch.routes" => :any }
      result = VernierRs.profile(interval: 100) do
        serve("/hello/banana", rails) do |env|
          VernierRs.with_labels(step: "early") { first_work(0.02) }
          (env["action_dispatch.route_uri_pattern"] = "/hello/:name(.:format)") && [200, {}, []]
        end
        serve("/hello/banana", rails) { [301, {}, []] }
      end

      assert_equal(["GET /hello/:name", "GET (unrouted)"], result.requests.map { _1[:name] })
      refute_includes result.to_firefox, "banana"
    end
  end

  def test_rails81_leaves_a_route_and_no_pattern
    route = Struct.new(:path).new(Struct.new(:spec).new("/invite/:token(.:format)"))
    result = VernierRs.profile do
      serve("/invite/banana") { |env| (env["action_dispatch.route"] = route) && [301, {}, []] }
    end

    assert_equal "GET /invite/:token", result.requests.first[:name]
  end

  def test_the_last_name_that_a_program_gives_is_the_records_and_all_its_samples
    result = VernierRs.profile(interval: 100) do
      serve("/hello/banana") do
        first_work(0.02)
        VernierRs.name_request("GET /hello")
        second_work(0.02)
        VernierRs.name_request("GET /hello/:name") || [404, {}, []]
      end
    end
    labelled = result.select(labels: { route: "/hello/:name" })

    assert_equal(["GET /hello/:name"], result.requests.map { _1[:name] })
    %w[first_work second_work].each { assert_operator seconds_in(labelled, _1), :>, 0 }
    refute_includes result.to_firefox, "banana"
  end

  def test_any_request_may_be_given_any_name_from_any_of_its_threads
    result = VernierRs.profile do
      serve("/") { Thread.new { VernierRs.name_request(:search) }.join && [200, {}, []] }
      VernierRs.request("import") { VernierRs.name_request("import \xFF") }

      assert_nil VernierRs.name_request("nobody's")
    end

    assert_equal([["search", { method: "GET", route: "search" }],
                  ["import \uFFFD", { request: "import \uFFFD" }]],
                 result.requests.map { _1.values_at(:name, :labels) })
    assert_match(/name must be a String or a Symbol/,
                 assert_raises(ArgumentError) { VernierRs.name_request(nil) }.message)
  end

  def test_a_format_is_a_known_extension_or_a_downloads_type
    result = VernierRs.profile do
      %w[/orders.csv /orders.banana].each { serve(_1) }
      serve("/orders") { [200, { "Content-Type" => "application/pdf; a=b" }, []] }
      serve("/nothing.pdf") { [404, {}, []] }
    end

    assert_equal(["csv", nil, "pdf", nil], result.requests.map { _1[:format] })
  end

  def test_a_profiled_request_has_nothing_of_another_fibers
    isolated do
      %w[firefox html pprof markdown].each do |format|
        mine = Fiber.new do
          serve("/mine", "QUERY_STRING" => "vernier&vernier_format=#{format}") do
            Fiber.yield || first_work(0.02) || [200, {}, []]
          end
        end
        mine.resume
        serve("/private-page") { second_work(0.02) || [200, {}, []] }
        text = mine.resume.last.join.b
        text = Zlib.gunzip(text) if text.start_with?("\x1f")

        assert_equal %w[first_work],
                     text.scan(/first_work|second_work|private-page|profiled=/).uniq, format
      end
    end
  end

  def test_a_profiled_request_says_that_it_waited_for_a_thread_that_it_could_not_follow
    isolated do
      jobs, done = Array.new(2) { Queue.new }
      parked_thread("pool") { jobs.pop && (sleep(0.2) && done.close) }
      body = serve("/", "QUERY_STRING" => "vernier") do
        (jobs << true) && (done.pop || [200, {}, []])
      end.last

      assert_match(/another thread/,
                   VernierRs::Result.load(StringIO.new(body.join)).meta[:user_metadata][:hint])
    end
  end

  private

  def serve(path, env = {}, &app)
    VernierRs::Middleware.new(app || ->(_) { [200, {}, []] })
                         .call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => path, **env })
  end
end
