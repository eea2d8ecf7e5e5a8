# frozen_string_literal: true

require "test_helper"

class MiddlewareTest < ProfilerTest
  Response = Struct.new(:status, :headers, :body, :log) do
    def result = VernierRs::Result.load(StringIO.new(body))
  end

  HELLO = ->(_env) { [200, { "content-type" => "text/plain" }, ["hello"]] }

  [2, 3].each do |rack|
    define_method("test_it_passes_lint_on_rack_#{rack}") do
      with_rails("rack", rack:) do
        app = VernierRs::Middleware.new(Rack::Lint.new(HELLO))
        queries = %w[vernier=1 vernier&vernier_format=html verniers=1 vernier&vernier_interval=x]
        download, page, plain, bad = queries.map { get(app, _1) }

        assert_operator Rack.release, :start_with?, rack.to_s
        assert_equal [200, 200, 200, 400], [download, page, plain, bad].map(&:status)
        assert_match(/\Aattachment; filename="_orders_[\d-]+\.vernier\.json\.gz"\z/,
                     download.headers["content-disposition"])
        assert_equal [200, 200, { request: "GET /orders", status: 200 }],
                     download.result.meta.values_at(:interval, :allocation_interval, :user_metadata)
        assert_equal ["text/html; charset=utf-8", "<!DOCTYPE html>", "hello"],
                     [page.headers["content-type"], page.body[0, 15], plain.body]
        assert_empty get(app, "vernier", "REQUEST_METHOD" => "HEAD").body
      end
    end
  end

  def test_a_body_of_either_kind_is_profiled_and_closed
    with_rails("rack") do
      closed = 0
      each = Enumerator.new { |out| (first_work(0.05) || out) << "a" }
      call = ->(stream) { Thread.new { (first_work(0.05) || stream).tap { _1.write("a") }.close } }
      [each, call].each do |body|
        app = Rack::Lint.new(->(_) { [200, {}, Rack::BodyProxy.new(body) { closed += 1 }] })

        result = get(VernierRs::Middleware.new(app), "vernier").result
        assert_operator seconds_in(result, "first_work"), :>, 0
      end
      assert_equal 2, closed
    end
  end

  def test_a_response_that_is_never_read_gives_its_place_back
    with_rails("rack") do
      closed = 0
      app = VernierRs::Middleware.new(->(_) { [200, {}, Rack::BodyProxy.new([]) { closed += 1 }] })
      ask = -> { app.call({ "QUERY_STRING" => "vernier" }) }
      5.times { ask.call.last.close }

      assert_equal [5, [200, 200, 200, 200, 429]], [closed, Array.new(5) { ask.call.first }]
      assert_sampler_gone
      VernierRs::Middleware.const_get(:Sink).const_set(:TIMEOUT, 0)

      assert_equal 200, ask.call.first
    end
  end

  def test_an_endless_body_is_cut_off
    with_rails("rack") do
      VernierRs::Middleware.const_get(:Sink).const_set(:TIMEOUT, 0.1)
      endless = ->(_) { [200, {}, Enumerator.produce { sleep(0.01) && "tick" }] }
      app = VernierRs::Middleware.new(endless)

      assert_match(/cut off/, get(app, "vernier").result.meta[:user_metadata][:body])
    end
  end

  def test_a_request_that_raises_still_gives_its_profile
    with_rails("rack") do
      failing = ->(_) { sleep(0.02) && raise(KeyError, "no such order") }
      response = get(VernierRs::Middleware.new(failing), "vernier")

      assert_equal "KeyError", response.result.meta[:user_metadata][:exception]
      assert_operator seconds_in(response.result, "Kernel#sleep"), :>, 0.015
      assert_match(/raised KeyError\n\tfrom .*middleware_test.rb/, response.log)
      refute_includes response.log, "no such order"
    end
  end

  def test_a_body_that_raises_as_it_closes_still_gives_its_profile
    with_rails("rack") do
      failing = ->(_) { [200, {}, Rack::BodyProxy.new([]) { raise KeyError, "too late" }] }
      app = VernierRs::Middleware.new(failing)
      read, unread = %w[GET HEAD].map { get(app, "vernier", "REQUEST_METHOD" => _1) }

      assert_equal ["KeyError", 200], [read.result.meta[:user_metadata][:exception], unread.status]
      assert_includes unread.log, "raised KeyError"
    end
  end

  def test_concurrent_requests_are_kept_apart
    with_rails("rack", "active_support", "active_support/notifications") do
      meet = Array.new(3) { Queue.new }
      app = VernierRs::Middleware.new(lambda do |env|
        name = env["QUERY_STRING"][/who=(\w+)/, 1]
        2.times { |round| meeting(meet[round], 3) && query("SELECT #{name}") }
        named_thread("child of #{name}") { query("SELECT child_#{name}") }.join
        meeting(meet[2], 3) && HELLO.call(env)
      end)
      queries = %w[vernier&who=a vernier&vernier_threads=all&who=b who=c]
      threads = queries.map { |text| named_thread(text[-1]) { get(app, text) } }
      own, all = threads.map(&:value).first(2).map(&:result)

      assert_equal(["a", "child of a"], own.threads.values.map { _1[:name] })
      assert_empty(%w[a b c] - all.threads.values.map { _1[:name] })
      assert_equal ["SELECT a", "SELECT a", "SELECT child_a"], queries_in(own)
      assert_equal ["SELECT b", "SELECT b", "SELECT child_b"], queries_in(all)
    end
  end

  def test_a_pools_thread_brings_in_no_queries_whoever_started_it
    with_rails("rack", "active_support", "active_support/notifications") do
      starts_pool = lambda do |env|
        parked_thread("pool") { query("SELECT x") || sleep } && HELLO.call(env)
      end
      app = VernierRs::Middleware.new(starts_pool)

      assert_empty queries_in(get(app, "vernier").result)
    end
  end

  def test_every_request_is_labelled_and_the_page_says_who_held_the_gvl
    with_rails("rack") do
      done = false
      inner = lambda do |env|
        env["PATH_INFO"] == "/orders" ? 5.times { sleep 0.001 } : (first_work(0.01) until done)
      end
      app = VernierRs::Middleware.new(->(env) { HELLO.call(env).tap { inner.call(env) } })
      hog = Thread.new { get(app, "", "PATH_INFO" => "/export/42.csv") }
      sleep 0.01 until hog.backtrace.any?(/first_work/)
      all, own = %w[all current].map do |threads|
        get(app, "vernier&vernier_format=html&vernier_threads=#{threads}").body
      end
      done = true

      assert_match(%r{table-gvl_blame.*Work#spin on method=GET, route=/export/:id\.csv}m, all)
      assert_match(/waiting for the GVL.*table-gvl_blame.*a thread that isn't in the profile/m, own)
      refute_includes own, "export"
    end
  end

  def test_another_fibers_queries_stay_out
    with_rails("rack", "active_support", "active_support/notifications") do
      other = Fiber.new { query("SELECT theirs") }
      resuming = ->(env) { [other.resume, query("SELECT mine")] && HELLO.call(env) }
      app = VernierRs::Middleware.new(resuming)

      assert_equal ["SELECT mine"], queries_in(get(app, "vernier").result)
    end
  end

  def test_without_permit_it_answers_only_a_direct_local_request_in_development
    with_rails("rack") do
      app = VernierRs::Middleware.new(HELLO)
      declined = [{ "REMOTE_ADDR" => "192.0.2.1" }, { "HTTP_X_FORWARDED_FOR" => "127.0.0.1" },
                  { "HTTP_FORWARDED" => "for=a" }]
      responses = declined.map { get(app, "vernier&vernier_interval=x", _1) }

      assert_equal [%w[hello] * 3, [1, 0, 0]],
                   [responses.map(&:body), responses.map { _1.log.lines.size }]
      assert_includes responses.first.log, 'came from "192.0.2.1"'
      environments = { "test" => false, "development" => false, "production" => true,
                       "staging" => true }
      environments.each do |name, is_declined|
        ENV.update("RACK_ENV" => "development", "RAILS_ENV" => name)

        assert_equal is_declined, get(app, "vernier", "REMOTE_ADDR" => "::1").body == "hello"
      end
    end
  end

  def test_without_permit_the_host_must_be_local_too
    with_rails("rack") do
      app = VernierRs::Middleware.new(HELLO)
      local = %w[localhost LOCALHOST:3000 shop.localhost:80 localhost. 127.0.0.1:3000 [::1]:3000]
      foreign = ["example.com", "localhost.example.com", "127.0.0.1.example.com:3000", "", "\xFF",
                 "notlocalhost", "localhost:80@example.com", "example.com\nlocalhost", "[::2]"]
      log = StringIO.new
      profiled = (local + foreign).reject do |host|
        env = { "QUERY_STRING" => "vernier", "HTTP_HOST" => host, "rack.errors" => log }
        app.call(env).last == ["hello"]
      end
      forwarded = { "HTTP_HOST" => "example.com", "HTTP_X_FORWARDED_HOST" => "localhost" }

      assert_equal [local, "hello"], [profiled, get(app, "vernier", forwarded).body]
      assert_includes log.string, "its Host isn't localhost"
    end
  end

  def test_a_profile_and_its_file_are_named_after_the_route_and_not_the_path
    with_rails("rack") do
      { 200 => ["GET /reset/:id", "_reset_id_"], 404 => ["GET (not found)", "_not_found_"] }
        .each do |status, (name, file)|
          app = VernierRs::Middleware.new(->(_) { first_work(0.01) || [status, {}, []] })
          response = get(app, "vernier", "PATH_INFO" => "/reset/secret#{"/7" if status == 404}")

          assert_equal name, response.result.meta[:user_metadata][:request]
          assert_includes response.headers["content-disposition"], %(filename="#{file})
          refute_includes response.result.to_firefox, "secret"
        end
    end
  end

  def test_permit_decides_and_a_malformed_query_reaches_the_app
    with_rails("rack") do
      ENV["RACK_ENV"] = "production"
      permit = ->(request) { request.params["key"] == "open" }
      app = VernierRs::Middleware.new(HELLO, permit:)
      queries = ["vernier&key=open", "vernier&key=shut", "vernier&key=%",
                 "a=%&b[]=1&b[c]=vernier", "vernier\xFF=1".b]

      assert_equal([false, true, true, true, true], queries.map { get(app, _1).body == "hello" })
    end
  end

  def test_bad_parameters_get_a_400_that_says_what_is_right
    with_rails("rack") do
      app = VernierRs::Middleware.new(->(_) { flunk })
      { "vernier_interval=99" => "from 100 to 1000000", "vernier_interval[]=1" => "left out",
        "vernier_format=%1B<b>" => '"\e<b>"', "vernier_allocation_interval=-1" => "from 0",
        "vernier_threads=some" => "current, all" }.each do |parameter, hint|
        response = get(app, "vernier&#{parameter}")

        assert_equal [400, "text/plain; charset=utf-8"],
                     [response.status, response.headers["content-type"]]
        assert_includes response.body, hint
      end
    end
  end

  def test_only_so_many_are_profiled_at_once_and_the_file_name_is_plain
    with_rails("rack") do
      gate = Queue.new
      app = VernierRs::Middleware.new(->(env) { gate.pop || HELLO.call(env) })
      held = Array.new(4) { Thread.new { get(app, "vernier") } }
      sleep 0.01 until gate.num_waiting == 4

      assert_equal 429, get(app, "vernier").status
      gate.close && held.each(&:join)
      hostile = { "QUERY_STRING" => "vernier", "sinatra.route" => "GET /../a\"\r\t#{"b" * 999}" }
      headers = app.call(hostile)[1]

      assert_match(/\Aattachment; filename="_a_b{97}_[\d-]+\.vernier\.json\.gz"\z/,
                   headers["content-disposition"])
    end
  end

  private

  def meeting(queue, count)
    queue << true
    sleep 0.001 until queue.size == count
    true
  end

  def get(app, text, more = {})
    log = StringIO.new
    env = Rack::MockRequest.env_for("/orders")
    env.update("QUERY_STRING" => text, "REMOTE_ADDR" => "127.0.0.1", "rack.errors" => log, **more)
    status, headers, body = Rack::Lint.new(app).call(env)
    Response.new(status, headers, body.to_enum.to_a.join, log.string).tap { body.close }
  end
end
