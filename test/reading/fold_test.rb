# frozen_string_literal: true

require "test_helper"

# A folder that is read in parts gives the answers that it gives whole. The fixture is six periods
# of a server, with an N+1, a lock, exceptions, allocations, and a request that lasts three periods.
class FoldTest < ProfilerTest
  FOLDER = "#{ROOT}/test/fixtures/periods".freeze
  VIEWS = [{}, { view: "requests" }, { view: "waits" }, { view: "inverted" }, { by: "require" },
           { by: "line", state: "gvl" }, { state: "idle" }, { allocations: true },
           { label: [%w[request export]] }, { thread: ["worker 1"], view: "requests" },
           { ignore: ["upstream"], view: "requests" }].freeze
  PAGE_TABLES = %w[methods threads labels routes queries wait_sites classes].freeze

  def test_each_view
    VIEWS.each do |settings|
      whole, folded = both(**settings) { JSON.parse(_1.view([FOLDER])) }

      assert_same_figures whole, folded, settings
    end
  end

  def test_a_request_keeps_the_queries_and_samples_of_its_earlier_periods
    report = JSON.parse(query(view: "requests", part_events: 1).view([FOLDER]))
    upstream = report["slow_against_fast"].find { _1["name"].include?("upstream") }

    assert_equal [52], report["queries"].map { _1["most"] }
    assert_in_delta 0.25, upstream["slow"], 0.01
    assert_includes report["findings"].map { _1["rule"] }, "n_plus_one"
  end

  def test_a_stretch_of_time
    whole, folded = both(from: { after_start: 100_000_000 },
                         to: { before_end: 100_000_000 }) do |query|
      JSON.parse(query.view([FOLDER]))
    end

    assert_same_figures whole, folded, "a stretch"
  end

  def test_a_diff
    whole, folded = both { JSON.parse(_1.diff([FOLDER, "#{FOLDER}/2.json.gz"], 1, nil).first) }

    assert_same_figures(*[whole, folded].map { _1.except("failure") }, "diff")
  end

  def test_the_page
    [{}, { thread: ["worker"], ignore: ["render"] }].each do |settings|
      whole, folded = both(**settings) do |query|
        File.write(path("page.html"), query.page([FOLDER]))
        opening(nil, "return Promise.all(#{PAGE_TABLES.to_json}.map((it) => rows(`#table-${it}`)))")
      end

      refute_includes whole, []
      whole.zip(folded) do |expected, actual|
        assert_empty (expected - actual) + (actual - expected)
      end
    end
  end

  private

  def query(**settings)
    VernierRs.const_get(:Native)::Query.new({ json: true, top: 9999, **settings })
  end

  def both(**settings) = [nil, 1].map { yield query(part_events: _1, **settings) }

  def assert_same_figures(whole, folded, subject)
    expected, actual = [whole, folded].map { figures(_1) }
    pairs = (expected.keys | actual.keys).to_h { [_1, [expected[_1], actual[_1]]] }

    assert_operator pairs.size, :>, 10
    assert_empty pairs.reject { |key, (a, b)| (a - b).abs <= slack(key) * [a.abs, 1].max }, subject
  end

  # A wait for the GVL at a part's edge may lose its holder, so only the sum of blame is compared.
  def slack(key) = key.match?(/gvl_blame|gvl_contention/) ? 0.002 : 1e-6

  # Each number's sum, under the texts that lead to it. So the order of equal rows doesn't count.
  def figures(value, key = "", sums = Hash.new(0))
    case value
    when Numeric then sums[key] += value
    when Array then value.each { figures(_1, key, sums) }
    when Hash
      return figures(value["waited"], key, sums) if key.end_with?("gvl_blame")

      texts = value.values.grep(String).join(" ")
      value.each { |name, inner| figures(inner, "#{key} #{texts} #{name}", sums) }
    end
    sums
  end
end
