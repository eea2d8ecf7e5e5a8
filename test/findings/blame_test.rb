# frozen_string_literal: true

require "test_helper"

# Who is to blame for waits for the GVL doesn't depend on the report's filter.
class BlameFindingsTest < ProfilerTest
  def export = compute(0.8)

  def page(id) = VernierRs.request("page", id: "page#{id}") { compute(0.01).then { sleep 0.001 } }

  def hogs(*filter)
    report = JSON.parse(succeeded(vernier_rs("view", "p.json", "--json", *filter)).out)
    report["findings"].select { _1["rule"] == "gvl_contention" }
  end

  def test_each_filter_blames_the_export
    result = VernierRs.profile(out: path("p.json")) do
      slow = Thread.new { VernierRs.request("export", id: "pdf") { export } }
      slow.name = "exporter"
      (1..).each { |id| slow.alive? ? page(id) : break }
    end
    pages = result.requests.select { _1[:name] == "page" }
    slowest = pages.max_by { _1[:seconds] }

    [[], %w[--request pdf], %w[--label request=export], %w[--label request=page],
     %w[--thread exporter], %w[--thread main]].each do |filter|
      assert_equal ["request=export"], hogs(*filter).map { _1["message"][/for (.*?)(;|\z)/, 1] }
    end
    hogs("--request", slowest[:id]).each { assert_match(/for request=export/, _1["message"]) }
    assert_operator hogs.first["seconds"], :<=, pages.sum { _1[:breakdown][:gvl_wait] } + 1e-6
  end

  def test_requests_of_a_like_weight_have_no_hog
    VernierRs.profile(out: path("p.json")) do
      names = Queue.new(%w[first second]).close
      in_threads(2) { VernierRs.request(names.pop) { compute(0.3) } }
    end

    assert_empty hogs + hogs("--label", "request=first")
  end
end
