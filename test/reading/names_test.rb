# frozen_string_literal: true

require "test_helper"

class NamesTest < ProfilerTest
  Row = Class.new

  def test_a_method_has_one_name_whatever_its_objects_or_its_classs_address
    rows = Array.new(10) { Row.new.tap { |row| def row.price = Work.spin(0.01) } }
    kinds = Array.new(10) { Class.new { def total = Work.spin(0.01) } }
    result = VernierRs.profile { rows.each(&:price) && kinds.each { _1.new.total } }
    texts = [result.to_firefox, result.to_collapsed, result.to_cpuprofile,
             Zlib.gunzip(result.to_pprof)]
    names = view_json(result, "--top", "100")["by_total"].map { _1["name"] }

    texts.each { refute_match(/:0x\h+>/n, _1.b) }
    assert_equal ["#<Class>#total", "#<NamesTest::Row>.price"], names.grep(/\A#</).sort
  end

  def test_files_that_have_addresses_merge_into_one_row
    files = %w[7f01 7f02].map do |address|
      sketch("#{address}.json", { "main" => [["#<Class:0x#{address}>#go@a.rb:1", 5]] })
    end
    rows = JSON.parse(succeeded(vernier_rs("view", "--json", *files)).out)["hottest"]

    assert_equal([["#<Class>#go", 0.01]], rows.map { _1.values_at("name", "self") })
  end
end
