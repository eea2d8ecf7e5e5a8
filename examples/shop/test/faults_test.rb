# frozen_string_literal: true

require_relative "shop_test"

# Finds each of the shop's faults as docs/tutorial.md does.
class FaultsTest < ShopTest
  def test_the_slow_initializer
    succeed("vernier-rs", "run", "-o", path("boot.json.gz"), "--", "ruby", "config/environment.rb")
    requires = view("boot.json.gz", "--by", "require").fetch("requires")
    files = requires.reject { _1["name"].match?(/\A(gem|rubylib):/) }

    assert_equal "config/initializers/postcodes.rb", files.max_by { _1["self"] }["name"]
  end

  def test_the_n_plus_one_query
    with_puma { get("/orders") && download("/orders?vernier=1", "orders.json.gz") }
    report = view("orders.json.gz")
    query = report.fetch("queries").first

    assert_equal [100, "app/views/orders/index.html.erb", 3],
                 query.values_at("count", "file", "line")
    assert_match(/\ASELECT "customers"/, query["name"])
    names = report.fetch("application").map { _1["name"] }
    assert_includes names, "_app_views_orders_index_html_erb"
  end

  def test_the_railties_files_show_the_query_and_who_held_up_the_slowest_request
    with_puma({ "PROFILES" => path("profiles") }) do
      5.times { get("/orders") }
      while_exporting { await { Array.new(5) { runtime_of("/status") }.max > 0.2 } }
    end
    report = view("profiles", "--requests", "--top", "1000")
    slowest = report["slowest_requests"].select { _1["name"] == "GET /status" }
                                        .max_by { _1["gvl_wait"] }

    assert_equal [100, 3], report["queries"].first.values_at("most", "line")
    assert_equal "Report#build on method=GET, route=/export",
                 view("profiles", "--request", slowest["id"]).dig("gvl_blame", 0, "name")
  end

  def test_the_gvl_hog
    with_puma do
      while_exporting do
        held_up("/status?vernier=1", "alone.json.gz")
        held_up("/status?vernier=1&vernier_threads=all", "status.json.gz")
      end
    end

    assert_match(/vernier_threads=all/, view("alone.json.gz").dig("summary", "metadata", "hint"))
    assert_equal "Report#build on method=GET, route=/export",
                 view("status.json.gz", "--label", "route=/status").dig("gvl_blame", 0, "name")
  end

  def test_the_hot_spot_in_c
    with_puma { get("/archive") }
    with_sidekiq("vernier-rs", "run", "--native", "-o", path("jobs.json.gz"), "--")
    hottest = view("jobs.json.gz", "--label", "job=ArchiveJob").fetch("hottest").first

    assert_match(/longest_match|deflate|libz/, hottest.values_at("name", "file").join)
  end

  def test_the_leak
    flags = ["--mode", "retained", "--sample-rate", "0.1", "-o", path("heap.json.gz")]
    with_puma("vernier-rs", "run", *flags, "--") do
      1500.times { get("/products/#{(_1 % 200) + 1}") }
    end
    site = view("heap.json.gz", "--focus", "Controller#show").fetch("sites").first

    assert_equal "RecentlyViewed.remember", site["name"]
    assert_in_delta 1500 * 4400, site["size"], 1500 * 4400 / 2
  end

  def test_the_leak_whose_allocation_site_is_innocent
    snapshot_after { 500.times { get("/search") } }
    holder = view("heap.json.gz").fetch("holders").first

    assert_includes holder["name"], "(block at config/initializers/metrics.rb:5) → searches (Array)"
    assert_match(/\ALeak suspect: searches/, view("heap.json.gz").dig("findings", 0, "message"))
  end

  def test_the_leak_in_c
    with_puma({ "WEB_CONCURRENCY" => "0" }) do
      get("/track/0")
      recording = ["vernier-rs", "record", @server.pid.to_s, "--mode", "malloc", "-o",
                   path("malloc.json.gz")]
      Open3.popen2e(*recording) do |_, output, client|
        assert_match(/recording process/, output.gets)
        400.times { get("/track/#{_1}") }
        Process.kill(:INT, client.pid) && output.read
      end
    end
    finding = view("malloc.json.gz").fetch("findings").first

    assert_equal ["native_leak", "app/models/tracking_feed.rb", 10],
                 finding.values_at("rule", "file", "line")
    assert_match(/deflateInit2_/, finding["message"])
  end

  def test_the_bloat
    snapshot_after { get("/labels") && 300.times { get("/products/1") } }
    memory = view("heap.json.gz").dig("summary", "memory")

    assert_operator memory["malloc_free"], :>, 2 * memory["objects"]
    assert_equal "bloat", view("heap.json.gz").dig("findings", 0, "rule")
  end

  def test_the_production_set_up_gives_files_for_each_worker_and_for_sidekiq
    env = { "PROFILES" => path("profiles"), "WEB_CONCURRENCY" => "2" }
    with_puma(env) { 20.times { get("/orders") } && get("/archive") }
    with_sidekiq(env)
    report = view(*Dir.glob("profiles/*", base: @folder), "--by", "label")

    assert_equal 4, report.dig("summary", "processes")
    labels = report["labels"].map { _1["name"] }
    assert_empty ["method=GET, route=/orders", "job=ArchiveJob, queue=default"] - labels
  end

  private

  def snapshot_after(&)
    run = ["vernier-rs", "run", "--heap-snapshot", "-o", path("heap.json.gz"), "--"]
    with_puma({ "WEB_CONCURRENCY" => "0" }, *run, &)
  end

  def runtime_of(target)
    Float(Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(target) }["x-runtime"])
  end

  def while_exporting
    is_over = false
    hogs = Array.new(2) { Thread.new { get("/export") until is_over } }
    yield
  ensure
    is_over = true
    hogs.each(&:join)
  end

  # A request may happen to come between two exports.
  def held_up(target, name)
    await do
      download(target, name) &&
        view(name, "--label", "route=/status").dig("summary", "time", "gvl_wait") > 0.2
    end
  end
end
