# frozen_string_literal: true

require "test_helper"
require_relative "../support/upstream"

class UpstreamFindingsTest < ProfilerTest
  def quote(port, seconds) = Upstream.get(port, seconds)

  def serve(name = "page")
    Upstream.open do |port|
      VernierRs.profile { 3.times { VernierRs.request(name) { yield port } } }
    end
  end

  def test_calls_in_a_row_could_overlap
    sick = serve { |port| 4.times { quote(port, 0.05) } }
    found = assert_finds(:slow_upstream, sick, /in Upstream.get: 4 HTTP calls a request, one after/)

    assert_match(/at once/, found[:advice])
    assert_includes 0.3..(0.8 * sick.requests.sum { _1[:seconds] }), found[:seconds]
    refute_finds(:slow_upstream, serve { |port| in_threads(4) { quote(port, 0.05) } })
  end

  def test_one_slow_call
    sick = serve { |port| quote(port, 0.15) }

    assert_match(/\ACache/, assert_finds(:slow_upstream, sick, /HTTP takes/)[:advice])
    refute_finds(:slow_upstream, serve { |port| quote(port, 0.001) && sleep(0.2) })
  end

  def test_a_job_is_the_place_for_a_slow_call
    result = Upstream.open do |port|
      VernierRs.profile do
        VernierRs.with_labels(job: "Sync") { VernierRs.request("Sync") { quote(port, 0.3) } }
      end
    end

    refute_finds :slow_upstream, result
  end

  def test_a_script
    Upstream.open do |port|
      calls = proc { 5.times { quote(port, 0.05) } }

      assert_finds :slow_upstream, VernierRs.profile(&calls), /5 HTTP calls, one after another/
      refute_finds(:slow_upstream, VernierRs.profile { in_threads(4, &calls) })
    end
  end
end
