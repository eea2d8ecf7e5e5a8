# frozen_string_literal: true

require_relative "shop_test"

# Asks a Puma cluster and Sidekiq what they are doing, while they work.
class LiveTest < ShopTest
  TARGETS = %w[/orders /products /export].freeze

  def test_a_cluster_under_load_answers_every_command
    with_puma(sockets.merge("WEB_CONCURRENCY" => "2")) do
      assert_listed
      under_load do
        await { threads_in_requests.any? { in_the_application?(_1) } }
        await { ask("top", "--children", "--frames", "2").match?(%r{in flight\n.* GET /}) }
        ask("record", "--children", "--duration", "2", "--hooks", "rails", "-o", path("p.json.gz"))
        ask("heap", "--children", "-o", path("heap.json.gz"))
      end
      assert_recorded
    end
    assert_empty Dir.children(path("sockets"))
  end

  def test_sidekiqs_job_is_in_its_dump
    running(sockets, "bundle", "exec", "sidekiq") do
      await { processes.any? }
      await do
        redis("lpush", "queue:default", JSON.generate(class: "ArchiveJob", args: [], jid: "a1"))
        threads_in_requests.any? { _1["request"].values_at("name", "id") == %w[ArchiveJob a1] }
      end

      assert_match(/sidekiq/, processes.first["title"])
    end
  ensure
    redis("flushall")
  end

  private

  def sockets = { "VERNIER_SOCKET_DIR" => path("sockets") }

  def redis(*command) = succeed("redis-cli", "-u", ENV.fetch("REDIS_URL"), *command)

  def ask(command, *flags) = succeed(sockets, "vernier-rs", command, @server.pid.to_s, *flags)

  def processes = JSON.parse(succeed(sockets, "vernier-rs", "ps", "--json"))["processes"]

  def threads_in_requests
    found = JSON.parse(ask("dump", "--children", "--json"))
    [found, *found["children"]].flat_map { _1["threads"] }.select { _1["request"] }
  end

  def in_the_application?(thread)
    thread["name"].start_with?("puma srv tp") && thread["request"]["id"] &&
      TARGETS.include?(thread["labels"]["route"]) &&
      thread["stack"].any? { _1["file"]&.start_with?("app/") }
  end

  # Three clients, each of whose requests must succeed.
  def under_load
    is_done = false
    clients = TARGETS.map { |target| Thread.new { get(target) until is_done } }
    yield
  ensure
    is_done = true
    clients.each(&:join)
  end

  def assert_listed
    master, *workers = processes

    assert_equal [@server.pid] * 3, [master["pid"], *workers.map { _1["parent"] }]
    assert(workers.all? { _1["title"].include?("cluster worker") })
  end

  def assert_recorded
    routes = view("p.json.gz", "--requests")["routes"].map { _1["name"] }

    assert_includes routes, "GET /products"
    refute_empty view("heap.json.gz")["holders"]
  end
end
