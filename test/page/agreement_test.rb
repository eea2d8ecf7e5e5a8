# frozen_string_literal: true

require "test_helper"
require "support/agreement"
require "uri"

# The page has the figures that its own command line gives in the terminal.
class PageAgreementTest < ProfilerTest
  include Agreement

  # A profile of Pages#busy_server.
  FIXTURE = "#{ROOT}/test/fixtures/busy-server.json.gz".freeze
  COPIES = 16

  def test_random_selections
    random = Random.new(Integer(ENV.fetch("SEED", 1)))
    result = page_of_fixture
    compared = compare_all("p.json", Array.new(12) { random_selection(result, random) })

    assert_equal TABLES.keys.sort, compared.uniq.sort
  end

  def test_each_request_with_its_route_with_another_and_with_none
    hashes = page_of_fixture.requests.each_with_index.map do |request, index|
      "request=#{request[:id]}&route=#{["", "orders", "export"][index % 3]}"
    end

    assert_equal hashes.size, compare_all("p.json", hashes).count("slowest_requests")
  end

  def test_a_request_is_alone_on_a_coarsened_page_whole_or_made_in_parts
    write_copies
    [nil, 20_000].each do |part_events|
      page = VernierRs.const_get(:Native)::Query.new({ part_events: }).page([path("copies")])
      File.write(path("page.html"), page)
      note, ids = opening(nil, <<~JS)
        await page.evaluate(() => { for (let more; (more = document.querySelector("#table-slowest_requests .more")); ) more.click(); });
        return [await page.innerText("#coarse"), await texts("#table-slowest_requests .pickable .name .dim")];
      JS
      hashes = ids.grep(/\Ar/).sample(8, random: Random.new(1)).map { "request=#{_1}&route=orders" }

      assert_match(/time is coarsened to steps of/, note)
      assert_equal 8, compare_all("copies", hashes).count("slowest_requests")
    end
  end

  def test_the_command_of_a_page_that_was_made_of_a_part
    request = page_of_fixture.requests.max_by { _1[:allocations] }[:id]
    hashes = %w[from=0.005 to=0.02&state=all state=blocked]
    [%w[--from +0.3s --to +0.9s], %w[--thread worker --ignore export], %w[--label tenant=1],
     ["--request", request]].each do |flags|
      succeeded(vernier_rs("convert", "p.json", "page.html", *flags))
      of_time = compare_all("p.json", hashes, TABLES.slice("methods", "queries", "classes"))

      assert_includes of_time, "methods"
      assert_match(/#{flags.first} .* --allocations\z/,
                   opening(nil, "await visit('objects=1'); return fact('flags');"))
    end
  end

  def test_requests_that_share_an_id_each_keep_their_address_and_command
    result = VernierRs.profile do
      [0.09, 0.01].each do |time|
        VernierRs.request("job", id: "j1") do
          sleep time
        end
      end
    end
    result.write(out: path("p.json"))
    seen = opening(result, <<~JS)
      await page.click("#table-slowest_requests tbody tr:nth-child(2)");
      const before = await page.textContent("#waterfall-section h2");
      await page.reload();
      return [before, await page.textContent("#waterfall-section h2"), new URL(page.url()).hash.slice(1)];
    JS

    assert_equal seen[0], seen[1]
    assert_equal %w[routes routes],
                 compare_all("p.json", [seen[2], "request=j1"], TABLES.slice("routes"))
  end

  def test_a_profile_whose_time_is_coarsened
    write_long_profile(350_000)
    VernierRs::Result.load(path("p.json")).write(out: path("page.html"))
    random = Random.new(1)
    hashes = Array.new(3) { "from=#{random.rand(100.0)}&to=#{random.rand(200.0..500)}&state=all" }

    assert_equal %w[methods] * 3, compare_all("p.json", hashes, TABLES.slice("methods"))
    assert_operator File.size(path("page.html")), :<, 1_000_000
  end

  private

  # Every third query becomes a view.
  def fixture
    document = JSON.parse(Zlib.gunzip(File.binread(FIXTURE)))
    document["threads"].each do |thread|
      names, data = thread["markers"].values_at("name", "data")
      data.each_index.select { data[_1]&.key?("sql") && (_1 % 3).zero? }.each do |index|
        names[index] = (thread["stringArray"] << "render_partial.action_view").size - 1
        data[index] = { "identifier" => "/app/views/_order.erb" }
      end
    end
    document
  end

  def page_of_fixture
    File.write(path("p.json"), JSON.generate(fixture))
    VernierRs::Result.load(path("p.json")).tap { _1.write(out: path("page.html")) }
  end

  # The fixture again and again, as a process's periods. Each request has an id of its own, but for
  # a thread's first: the copy before it moves the edge of that request's first wait by a sample.
  def write_copies
    FileUtils.mkdir(path("copies"))
    document = fixture
    header = document.dig("meta", "vernierRs")
    by_thread = document["threads"].filter_map { _1.dig("vernierRs", "requests") }
    by_thread.each { |rows| rows.first[1] = nil }
    requests = by_thread.flat_map { _1.drop(1) }
    COPIES.times do |copy|
      requests.each_with_index { |row, index| row[1] = "r#{copy}-#{index}" }
      %w[startedAt unixStartedAt].each { header[_1] += header["duration"] }
      File.write(path("copies/#{copy}.json"), JSON.generate(document))
    end
  end

  def random_selection(result, random)
    from, to = Array.new(2) { random.rand(result.elapsed_seconds) }.sort
    place = [{ from:, to: }, { from: }, { to:, threads: random.rand(1..4) },
             { request: result.requests.sample(random:)[:id] }].sample(random:)
    others = [{}, {}, { label: "tenant=#{random.rand(2)}" }, { route: "orders" }].sample(random:)
    state = ["", "", "all", "active", "gvl", "blocked", "gc"].sample(random:)
    URI.encode_www_form({ **place, **(place.key?(:request) ? {} : others), state: })
  end

  # Short runs of three methods, and now and then a long wait.
  def write_long_profile(count)
    sketch("p.json", { "main" => [["a@a.rb:1", 1], ["a@a.rb:1;b@a.rb:2", 1], ["c@a.rb:3", 1],
                                  ["c@a.rb:4;IO#read", 1, :blocked]] })
    document = JSON.parse(File.read(path("p.json")))
    samples = document.dig("threads", 0, "samples")
    random = Random.new(1)
    picks = Array.new(count) { random.rand(1000).zero? ? 3 : random.rand(3) }
    weights = picks.map { _1 == 3 ? random.rand(2..900) : 1 }
    times = weights.each_with_object([-0.37]) { |weight, sums| sums << (sums.last + weight) }
    samples.merge!("stack" => picks.map { samples["stack"][_1] }, "weight" => weights,
                   "time" => times.drop(1))
    File.write(path("p.json"), JSON.generate(document))
  end
end
