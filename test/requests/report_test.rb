# frozen_string_literal: true

require "test_helper"

class RequestsReportTest < ProfilerTest
  def test_the_report_has_percentiles_the_slowest_and_what_they_did
    result = VernierRs.profile(out: path("app.json")) do
      40.times do |n|
        VernierRs.request("orders", id: "r#{n}") do
          n % 20 == 7 ? geocode : spin(0.001)
        end
      end
    end
    lengths = result.requests.map { _1[:seconds] }.sort
    report = view("app.json", "--requests")

    assert_equal ["orders", 40, *lengths.values_at(19, 37, 39)],
                 report["routes"].first.values_at("name", "count", "p50", "p95", "p99")
    assert_equal %w[r27 r7], report["slowest_requests"].first(2).map { _1["id"] }.sort
    assert_match(/geocode, waiting/, report.dig("slow_against_fast", 1, "name"))
    assert_includes 0.8..1.0, report.dig("utilisation", 0, "busy")
    assert_equal 40, view("app.json").dig("routes", 0, "count")
    assert_equal(["r7"], view("app.json", "--request", "r7")["slowest_requests"].map { _1["id"] })
  end

  def test_a_long_id_is_shown_and_found_by_its_start
    id = "4e5f21de-8ffc-4fd9-ae02-179550000000"
    VernierRs.profile(out: path("app.json")) { VernierRs.request("job", id:) { nil } }

    assert_match(/ job  4e5f21de$/, succeeded(vernier_rs("view", "app.json")).out)
    assert_equal id, view("app.json", "--request", "4e5f21de").dig("slowest_requests", 0, "id")
  end

  def test_times_pick_files_of_a_folder_and_say_their_zone
    Dir.mkdir(path("profiles"))
    times = %w[a b c].map do |id|
      VernierRs.profile(out: path("profiles/#{id}.json")) do
        VernierRs.request("job", id:) do
          sleep 0.05
        end
      end
      sleep(0.02) && Time.now.tap { sleep 0.02 }
    end
    # Only loading it would show the damage.
    File.truncate(path("profiles/c.json"), File.size(path("profiles/c.json")) - 10)
    from = times[0].getlocal("+09:00").strftime("%T.%L")
    flags = ["--from", from, "--to", times[1].utc.strftime("%FT%T.%LZ")]
    command = [RbConfig.ruby, "-I#{ROOT}/lib", "#{ROOT}/exe/vernier-rs", "view", "profiles"]
    outcome = succeeded(run_command(*command, *flags, env: { "TZ" => "JST-9" }))

    assert_match(/reading from \S+ #{from} JST to/, outcome.err)
    assert_match(/^Began .* JST$.*^Requests +1,.* job  b$/m, outcome.out)
    assert_equal "a", view("profiles", "--to", "+10ms").dig("slowest_requests", 0, "id")
    assert_match(/--from must be a time such as/,
                 vernier_rs("view", "profiles", "--from", "25:61").err)
  end

  def test_a_folder_of_heaps_is_read_as_its_last
    Dir.mkdir(path("heap"))
    kept = []
    VernierRs.trace_retained(gc: false) do |collector|
      %w[b a].each do |name|
        kept << Array.new(1000) { Object.new }
        GC.start
        collector.flush.write(out: path("heap/#{name}.json"))
      end
    end
    outcome = succeeded(vernier_rs("view", "heap"))

    assert_match(/ 2,000 .* Object$/, outcome.out)
    assert_match(/^Note .*no collection ran first/, outcome.out)
    assert_includes outcome.err, "each process's last heap, of 2"
  end

  def test_a_query_is_repeated_only_within_one_request
    with_rails("active_support", "active_support/notifications") do
      VernierRs.profile(hooks: :rails, out: path("app.json")) do
        3.times do
          VernierRs.request("page") do
            query("SELECT once")
            3.times { query("SELECT quick", cached: _1 == 2) }
            2.times { query("SELECT slow") { sleep 0.05 } }
            ActiveSupport::Notifications.instrument("render_partial.action_view",
                                                    identifier: "/row.erb")
          end
        end
      end
    end
    report = view("app.json")

    assert_equal([["SELECT slow", 6, 2, 0], ["SELECT quick", 6, 3, 3]],
                 report["queries"].map { _1.values_at("name", "count", "most", "cached") })
    assert_equal [15, 3], report.dig("summary", "sql").values_at("count", "cached")
    assert_equal([["/row.erb", 3]], report["views"].map { _1.values_at("name", "count") })
  end

  private

  def geocode = sleep(0.3)

  def view(*arguments) = JSON.parse(succeeded(vernier_rs("view", "--json", *arguments)).out)
end
