# frozen_string_literal: true

require "shellwords"
require "vernier_rs/cli"

# Compares what the page shows with what the command that it prints gives in a terminal.
module Agreement
  # Each of the page's tables, and the flags and the key with which the terminal has it.
  TABLES = {
    "methods" => [%w[--by method], "hottest"], "application" => [%w[--by app], "hottest"],
    "threads" => [[], "threads"], "labels" => [[], "labels"],
    "gvl_blame" => [%w[--state gvl], "gvl_blame"], "parked" => [%w[--waits], "parked"],
    "wait_sites" => [%w[--waits], "wait_sites"], "routes" => [%w[--requests], "routes"],
    "slowest_requests" => [%w[--requests], "slowest_requests"],
    "queries" => [%w[--requests], "queries"], "views" => [%w[--requests], "views"],
    "classes" => [%w[--allocations], "classes"], "sites" => [%w[--allocations --by line], "sites"]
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

  # Visits each address in page.html, which was made from +source+. Returns the key of each table
  # that had rows.
  def compare_all(source, hashes, tables = TABLES)
    opening(nil,
            "const [hashes, keys] = #{[hashes, tables.keys].to_json};#{READ}").flat_map do |page|
      refute_empty page["command"]
      flags = page["command"].shellsplit.drop(3)
      reports = Hash.new { |all, words| all[words] = view_in_process(source, words) }
      tables.keys.select do |key|
        compare(key, page[key], reports[words_for(key, flags)][tables[key].last], flags)
      end
    end
  end

  private

  def words_for(key, flags)
    state = flags.index("--state")&.then { flags[_1 + 1] }
    words = flags - ["--state", state, "--allocations"] + TABLES[key].first
    return words unless STATES.key?(key)

    words + (if flags.include?("--allocations")
               ["--allocations"]
             else
               ["--state",
                state || STATES[key]]
             end)
  end

  def view_in_process(source, words)
    interrupt = trap("INT", "DEFAULT")
    out, err = capture_io do
      VernierRs.const_get(:CLI).call(["view", path(source), "--json", "--top", "99999", *words])
    end
    # The stretch may have nothing of a thread, or no objects.
    return {} if err.match?(/no thread matches|has no allocations/)

    out.empty? ? flunk("#{words}: #{err}") : JSON.parse(out)
  ensure
    trap("INT", interrupt)
  end

  def compare(key, page, terminal, flags)
    return false if key == "threads" && terminal.nil? && page.one? # the terminal has no such table
    return false if key == "application" && page.empty? && terminal.to_a.none? { _1["file"] }

    expected = by_name(key, terminal.to_a.reject { _1["depth"] }) { name_in_terminal(key, _1) }
    actual = by_name(key, page.reject { _1["isDetail"] }) { _1["name"] }
    (expected.keys | names_with_weight(actual)).each do |name|
      compare_row(key, actual.fetch(name, {}), expected.fetch(name, {}), "#{key}: #{name} #{flags}")
    end
    expected.any?
  end

  # A request is known by its id. A parking place is known by its line, as its threads may tie.
  def by_name(key, rows)
    rows.to_h { [%w[slowest_requests parked].include?(key) ? yield(_1).split.last : yield(_1), _1] }
  end

  def name_in_terminal(key, row)
    place = row["file"] && row.values_at("file", "line").compact.join(":")
    key == "slowest_requests" ? row["id"] : [row["name"], place].compact.join(" ")
  end

  def names_with_weight(rows)
    rows.select { |_, row| row.fetch("self", 1) + row.fetch("gc", 0) > 1e-9 }.keys
  end

  # A cut can move the edge of a wait for the GVL by a few samples, and so whom it is blamed on.
  def compare_row(key, actual, expected, message)
    is_blurred = key == "gvl_blame" && message.match?(/--(from|to|request)/)
    figures = %w[self total waited count size running seconds idle]
    names = actual.empty? ? expected.keys & figures : actual.keys
    names = names.grep_v(/share\z/) if is_blurred || expected.empty? || cut_twice?(message)
    (names - %w[name isDetail]).each do |name|
      slack = (is_blurred ? 0.008 : 1e-6) + rounding(key, name) + edges(name, message)

      assert_in_delta expected[name].to_f, actual[name].to_f, slack, "#{name} of #{message}"
    end
  end

  # A page of a stretch gives its times from the Unix epoch.
  def cut_twice?(message) = message.match?(/"\d{10}\.\d{9}"/)

  # A second cut may round a wait the other way, and a cut shifts a little of the time with no CPU.
  def edges(name, message)
    return 0.002 if cut_twice?(message)

    %w[running cpu_wait gc].include?(name) && message.match?(/--(from|to|request)/) ? 2e-4 : 0
  end

  def rounding(key, name)
    is_rounded = ([key,
                   name] in [_, "size" | "objects"] | ["sites", "total"] | ["routes", "queries"])
    is_rounded ? 1 : 0
  end
end
