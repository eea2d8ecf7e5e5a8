# frozen_string_literal: true

require "test_helper"
require "shellwords"
require "uri"

# For random selections, the page has the figures that its own command line gives in the terminal.
class PageAgreementTest < ProfilerTest
  # Each of the page's tables, and the flags and the key with which the terminal has it.
  TABLES = {
    "methods" => [%w[--by method], "hottest"], "application" => [%w[--by app], "hottest"],
    "threads" => [[], "threads"], "labels" => [[], "labels"],
    "gvl_blame" => [%w[--state gvl], "gvl_blame"],
    "wait_sites" => [%w[--waits], "wait_sites"], "routes" => [%w[--requests], "routes"],
    "queries" => [%w[--requests], "queries"], "classes" => [%w[--allocations], "classes"],
    "sites" => [%w[--allocations --by line], "sites"]
  }.freeze

  # The states that these have unless one is selected.
  STATES = { "methods" => "cpu", "application" => "active" }.freeze

  READ = <<~JS
    const seen = [];
    for (const hash of hashes) {
      await visit(`${hash}&turn=${seen.length}`);
      seen.push(await page.evaluate((keys) => {
        const tables = keys.map((key) => {
          for (let more; (more = document.querySelector(`#table-${key} .more`)); ) more.click();
          const rows = [...document.querySelectorAll(`#table-${key}:not([hidden]) tbody tr`)];
          return [key, rows.map((row) => ({
            name: row.querySelector(".name").textContent.trim(),
            isDetail: row.querySelector(".detail") !== null,
            ...Object.fromEntries([...row.querySelectorAll("[data-value]")].map((it) => [it.dataset.key, Number(it.dataset.value)])),
          }))];
        });
        return { command: document.querySelector("[data-key=flags] dd").textContent, ...Object.fromEntries(tables) };
      }, keys));
    }
    return seen;
  JS

  # The fixture is a profile of Pages#busy_server.
  def test_a_busy_server
    FileUtils.cp("#{ROOT}/test/fixtures/busy-server.json.gz", path("p.json"))
    result = VernierRs::Result.load(path("p.json"))
    random = Random.new(Integer(ENV.fetch("SEED", 1)))
    hashes = Array.new(12) { random_selection(result, random) }
    compared = compare_all(hashes, TABLES)

    assert_equal TABLES.keys.sort, compared.uniq.sort
  end

  def test_a_profile_whose_time_is_coarsened
    write_long_profile(350_000)
    random = Random.new(1)
    hashes = Array.new(3) { "from=#{random.rand(100.0)}&to=#{random.rand(200.0..500)}&state=all" }

    assert_equal %w[methods] * 3, compare_all(hashes, TABLES.slice("methods"))
    assert_match(/time is coarsened to steps of/, opening(nil, "return page.innerText('#coarse')"))
    assert_operator File.size(path("page.html")), :<, 1_000_000
  end

  private

  def random_selection(result, random)
    from, to = Array.new(2) { random.rand(result.elapsed_seconds) }.sort
    place = [{ from:, to: }, { from: }, { to:, threads: random.rand(1..4) },
             { request: result.requests.sample(random:)[:id] }].sample(random:)
    others = [{}, {}, { label: "tenant=#{random.rand(2)}" }, { route: "orders" }].sample(random:)
    state = ["", "", "all", "active", "gvl", "blocked", "gc"].sample(random:)
    URI.encode_www_form({ **place, **(place.key?(:request) ? {} : others), state: })
  end

  # Returns the key of each table that had rows.
  def compare_all(hashes, tables)
    given = "const [hashes, keys] = #{[hashes, tables.keys].to_json};"
    opening("p.json", given + READ).flat_map do |page|
      flags = page["command"].shellsplit.drop(3)
      @reports = {}
      tables.select do |key, (own, name)|
        compare(key, page[key], terminal(key, flags, own)[name], flags)
      end
            .keys
    end
  end

  def terminal(key, flags, own)
    state = flags.index("--state")&.then { flags[_1 + 1] }
    words = flags - ["--state", state] + own
    words += ["--state", state || STATES[key]] if STATES.key?(key)
    @reports[words] ||= begin
      outcome = vernier_rs("view", "p.json", "--json", "--top", "9999", *words)
      # The stretch may have nothing of a thread, or no objects.
      is_empty = outcome.err.match?(/no thread matches|has no allocations/)
      is_empty ? {} : JSON.parse(succeeded(outcome).out)
    end
  end

  def compare(key, page, terminal, flags)
    return false if key == "threads" && terminal.nil? && page.one? # the terminal has no such table
    return false if key == "application" && page.empty? && terminal.to_a.none? { _1["file"] }

    expected = by_name(terminal.to_a)
    actual = page.reject { _1["isDetail"] }.to_h { [_1["name"], _1] }
    (expected.keys | names_with_weight(actual)).each do |name|
      compare_row(key, actual.fetch(name, {}), expected.fetch(name, {}), "#{key}: #{name} #{flags}")
    end
    expected.any?
  end

  def by_name(rows)
    named = rows.to_h { [[_1["name"], place_of(_1)].compact.join(" "), _1] }
    named.reject { |_, row| row["depth"] }
  end

  def names_with_weight(rows)
    rows.select { |_, row| row.fetch("self", 1) + row.fetch("gc", 0) > 1e-9 }.keys
  end

  def place_of(row) = row["file"] && row.values_at("file", "line").compact.join(":")

  # A cut can move the edge of a wait for the GVL by a few samples, and so whom it is blamed on.
  def compare_row(key, actual, expected, message)
    is_blurred = key == "gvl_blame" && message.match?(/--(from|to|request)/)
    names = actual.empty? ? expected.keys & %w[self total waited count size running] : actual.keys
    names = names.grep_v(/share\z/) if is_blurred || expected.empty?
    (names - %w[name isDetail]).each do |name|
      slack = (is_blurred ? 0.008 : 1e-6) + rounding(key, name)

      assert_in_delta expected[name].to_f, actual[name].to_f, slack, "#{name} of #{message}"
    end
  end

  def rounding(key, name) = %w[size objects queries].include?(name) || key == "sites" ? 1 : 0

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
