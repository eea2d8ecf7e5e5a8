# frozen_string_literal: true

require "test_helper"
require "openssl"
require "support/pyroscope_stand_in"

class PyroscopeTest < ProfilerTest
  Kept = Class.new

  def teardown
    @server&.close
    super
  end

  def test_wall_time_arrives_whole_with_its_tags_labels_and_credentials
    result = VernierRs.profile do
      VernierRs.with_labels(route: "/orders") { first_work(0.05) } || sleep(0.02)
    end
    url = "#{server.url("1234:p%40ss")}/behind/proxy/"
    pyroscope(url:, app: "shöp", tags: { region: :eu }, headers: { "X-Scope-OrgID": "team" })
      .call(result)
    push = only_push

    assert_equal ["/behind/proxy", "team", "Basic #{["1234:p@ss"].pack("m0")}"],
                 [push.path, *push.headers.values_at("x-scope-orgid", "authorization")]
    assert_equal [%w[__name__ wall], %w[__delta__ false], %w[region eu], %w[service_name shöp]],
                 push.labels.except("vernier_rs_instance").to_a
    assert_equal [%w[wall:wall:nanoseconds:wall:nanoseconds], result.started_at],
                 [push.types, push.time]
    assert_equal result.total_weights * 500_000, push.total
    labelled = push.samples.select { _1.labels.include?(%w[route /orders]) }

    selected = result.select(labels: { route: "/orders" })
    assert_equal selected.total_weights * 500_000, labelled.sum { _1.amounts.first }
    assert_equal %w[route state], push.samples.flat_map(&:labels).map(&:first).uniq.sort
  end

  def test_a_deep_stack_loses_its_middle_and_keeps_its_leaf_and_its_class
    down = ->(depth) { depth.zero? ? Kept.new && sleep(0.02) : down.call(depth - 1) }
    pyroscope.call(VernierRs.profile(allocation_interval: 1) { down.call(1200) })
    deep = server.pushes.flat_map(&:samples).map(&:frames).select { _1.include?("(truncated)") }

    assert_empty ["Kernel#sleep", "(PyroscopeTest::Kept)"] - deep.map(&:first)
    assert(deep.all? { _1.include?("VernierRs.profile") })
  end

  def test_cpu_time_and_allocations_are_the_types_that_the_server_knows
    result = VernierRs.profile(mode: :cpu, allocation_interval: 10) do
      first_work(0.05) || 5000.times { Kept.new }
    end
    pyroscope.call(result)
    time, memory = server.pushes

    assert_equal %w[process_cpu:cpu:nanoseconds:cpu:nanoseconds], time.types
    assert_equal %w[memory:alloc_objects:count:space:bytes memory:alloc_space:bytes:space:bytes],
                 memory.types
    assert_equal [result.total_weights * 500_000, result.total_bytes], [time.total, memory.total(1)]
  end

  def test_a_release_is_a_tag
    pyroscope.call(VernierRs.profile(release: "a1b2c3") { sleep 0.01 })

    assert_equal "a1b2c3", only_push.labels["release"]
  end

  needs :malloc
  def test_native_memory_has_a_name_of_its_own
    isolated do
      result = VernierRs.profile(mode: :malloc) { 3.times { Fiddle.malloc(1 << 20) } }
      pyroscope.call(result)

      assert_equal "malloc:inuse_space:bytes:space:bytes", only_push.types.last
      assert_equal result.total_bytes, only_push.total(1)
    end
  end

  def test_a_heap_has_its_classes_as_leaves_and_the_time_of_its_reading
    kept = []
    result = VernierRs.trace_retained { 100.times { kept << Kept.new } }
    pyroscope.call(result)
    push = only_push

    assert_equal %w[memory:inuse_objects:count:space:bytes memory:inuse_space:bytes:space:bytes],
                 push.types
    assert_equal [result.end_time, result.total_bytes], [push.time, push.total(1)]
    objects = push.samples.sum do |sample|
      sample.frames.first == "(PyroscopeTest::Kept)" ? sample.amounts.first : 0
    end
    assert_equal 100, objects
  end

  def test_any_labels_are_made_acceptable
    odd = { "a b" => 1, "__name__" => 2, "service_name" => 3, "state" => 4,
            "9" => 5, "" => 6, e: "", "a.b" => 7 }
    many = Array.new(50) { ["z#{_1}", "é" * 300] }.to_h
    pyroscope.call(VernierRs.profile { VernierRs.with_labels(odd.merge(many)) { sleep 0.02 } })
    labels = only_push.samples.map(&:labels).max_by(&:size).to_h

    assert_equal %w[1 2 3 4 5],
                 labels.values_at(*%w[a_b user___name__ user_service_name user_state user_9])
  end

  def test_a_profile_past_the_servers_limits_goes_in_pieces
    [[20_000, 1], [3000, 800]].each do |stacks, length|
      lines = Array.new(stacks) { "main;#{"x" * length}#{_1} 2\n" }
      pyroscope.call(VernierRs::Result.load(StringIO.new(lines.join)).then { dated(_1) })

      assert_equal [2, stacks * 2, 2],
                   [server.pushes.size, server.pushes.sum(&:total), server.pushes.uniq(&:time).size]
      server.pushes.clear
    end
  end

  def test_pushes_of_one_millisecond_never_hide_each_other_and_forks_add_no_series
    result = brief_result.write(out: path("p.json"))
    2.times { pyroscope.call(result) }
    succeeded(run_script(<<~RUBY))
      push = -> { VernierRs::Pyroscope.new(url: "#{server.url}", app: "shop").call(VernierRs::Result.load("p.json")) }
      Array.new(6) { fork(&push) }.each { Process.wait(_1) }
      push.call
    RUBY
    kept = server.pushes.uniq { [_1.labels, _1.time / 1_000_000] }

    assert_equal [2, 7], kept.map(&:labels).tally.values
    kept.each { assert_includes 0..10_000_000, _1.time - result.started_at }
  end

  def test_the_instance_label_can_be_left_out
    pyroscope(tags: { vernier_rs_instance: nil }).call(brief_result)

    assert_equal %w[__name__ __delta__ service_name], only_push.labels.keys
  end

  def test_429_and_5xx_are_tried_again_later_and_not_for_ever
    server(answers: [[429, "Retry-After: 1"], 503])
    pyroscope.call(brief_result)

    assert_equal [3, 1], [server.arrivals.size, server.pushes.size]
    assert_operator server.arrivals[1] - server.arrivals[0], :>=, 1
    assert_equal 4, failing_with([500] * 9, /answered 500/)
  end

  def test_memory_goes_out_before_the_answer_for_time_has_come
    server(answers: [:hold])
    pyroscope.call(time_and_memory)

    assert_equal(%w[wall memory], server.pushes.map { _1.labels["__name__"] })
  end

  def test_only_the_part_that_was_refused_is_sent_again
    [[[429], %w[memory wall]], [[nil, 429], %w[wall memory]]].each do |answers, names|
      @server&.close
      @server = PyroscopeStandIn.new(answers:)
      pyroscope.call(time_and_memory)

      assert_equal [3, names], [server.arrivals.size, server.pushes.map { _1.labels["__name__"] }]
    end
  end

  # The port is ours, but nothing listens on it. The shortest pauses add up to 1.75 s.
  def test_a_refused_connection_is_tried_again_and_not_for_ever
    result = brief_result
    Addrinfo.tcp("127.0.0.1", 0).bind do |socket|
      sink = pyroscope(url: "http://127.0.0.1:#{socket.local_address.ip_port}")
      took = timed do
        error = assert_raises(VernierRs::Error) { sink.call(result) }
        assert_match(/can't be reached/, error.message)
      end

      assert_operator took, :>=, 1.75
    end
  end

  def test_a_refusal_or_a_push_that_may_have_arrived_is_not_sent_again
    assert_equal 1, failing_with([401], /answered 401: refused \[hidden\]/)
    assert_equal 1, failing_with([:silence], /didn't answer/)
    assert_equal 1, failing_with([504], /answered 504/)
  end

  def test_a_server_that_never_answers_is_given_up_on
    isolated { assert_equal 1, failing_with([:stall], /didn't answer.*ReadTimeout/) }
  end

  def test_no_message_has_the_credentials
    sink = VernierRs::Pyroscope.new(url: server(answers: [403]).url("user:hunter2"), app: "shop")
    errors = [assert_raises(VernierRs::Error) { sink.call(brief_result) },
              assert_raises(ArgumentError) do
                VernierRs::Pyroscope.new(url: "ftp://user:hunter2@127.0.0.1", app: "a")
              end,
              assert_raises(ArgumentError) do
                pyroscope(headers: { "Authorization" => "hunter2\r\nX: y" })
              end]

    refute_match(/hunter2|#{["user:hunter2"].pack("m0")}|\e/,
                 [sink.inspect, sink, *errors.map(&:message)].join)
  end

  def test_tls_is_verified
    key = OpenSSL::PKey::EC.generate("prime256v1")
    certificate = certify(key)
    File.write(path("ca.pem"), certificate.to_pem)
    server(tls: OpenSSL::SSL::SSLContext.new.tap { _1.add_certificate(certificate, key) })
    env = { "VERNIER_PYROSCOPE_URL" => server.url }

    assert_match(/certificate verify failed/, succeeded(autorun(env)).err)
    assert_empty server.pushes
    succeeded(autorun(env.merge("SSL_CERT_FILE" => path("ca.pem"))))

    assert_equal 1, server.pushes.size
  end

  def test_autorun_pushes_each_period_and_writes_no_file
    env = { "URL" => server.url, "APP" => "shop", "TAGS" => "region=eu", "TENANT" => "team" }
    variables = env.transform_keys { "VERNIER_PYROSCOPE_#{_1}" }
    succeeded(autorun(variables.merge("VERNIER_FLUSH_INTERVAL" => "0.1"), 0.5))

    assert_operator server.pushes.size, :>, 1
    assert_operator server.pushes.sum(&:total), :>, 4.9e8
    server.pushes.each do |push|
      assert_equal %w[shop eu team],
                   [*push.labels.values_at("service_name", "region"), push.headers["x-scope-orgid"]]
    end
    assert_empty Dir.children(folder)
  end

  def test_a_forked_child_does_not_try_again_as_it_exits
    env = { "VERNIER_PYROSCOPE_URL" => server(answers: [503]).url }
    program = "Process.wait(fork { sleep 0.02 }); sleep 0.02"
    outcome = succeeded(vernier_rs("run", RbConfig.ruby, "-e", program, env:))

    assert_equal [2, 1], [server.arrivals.size, server.pushes.size]
    assert_match(/answered 503/, outcome.err)
  end

  def test_bad_settings_are_refused_at_once
    assert_raises(ArgumentError) { VernierRs::Pyroscope.new(app: "shop") }
    [{ url: nil }, { app: "" }, { tags: { "a-b" => 1 } },
     { tags: { service_name: 1 } }, { tags: 1 }].each do |bad|
      error = assert_raises(ArgumentError) { pyroscope(**bad) }
      assert_match(/\A#{bad.keys.first} must be/, error.message)
    end
    outcome = autorun({ "VERNIER_PYROSCOPE_URL" => "127.0.0.1" })
    assert_match(/VERNIER_PYROSCOPE_URL must be/, outcome.err)
  end

  private

  def server(**options) = @server ||= PyroscopeStandIn.new(**options)

  def pyroscope(**options) = VernierRs::Pyroscope.new(url: server.url, app: "shop", **options)

  def brief_result = VernierRs.profile { sleep 0.01 }

  def time_and_memory = VernierRs.profile(allocation_interval: 1) { Kept.new && sleep(0.01) }

  def autorun(env, seconds = 0.02)
    run_ruby("-rvernier_rs/autorun", "-e", "sleep #{seconds}", env:)
  end

  def dated(result) = VernierRs::Result.merge([result, VernierRs.profile(mode: :custom) { nil }])

  def only_push
    assert_equal [1, []], [server.pushes.size, server.refusals]
    server.pushes.first
  end

  # How many requests it made.
  def failing_with(answers, message)
    @server&.close
    @server = PyroscopeStandIn.new(answers:)
    error = assert_raises(VernierRs::Error) do
      pyroscope(url: server.url("user:secret")).call(brief_result)
    end

    assert_match message, error.message
    server.arrivals.size
  end

  def certify(key)
    OpenSSL::X509::Certificate.new.tap do |certificate|
      certificate.version = 2
      certificate.subject = certificate.issuer = OpenSSL::X509::Name.parse("/CN=stand-in")
      certificate.public_key = key
      certificate.not_before = Time.now - 3600
      certificate.not_after = Time.now + 3600
      factory = OpenSSL::X509::ExtensionFactory.new
      certificate.add_extension(factory.create_extension("subjectAltName", "IP:127.0.0.1"))
      certificate.sign(key, "SHA256")
    end
  end
end
