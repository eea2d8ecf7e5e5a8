# frozen_string_literal: true

require "test_helper"

class HotMethodTest < ProfilerTest
  MAIN = "<main>@app.rb:1"

  def others(weight) = Array.new(10) { ["#{MAIN};App#step#{_1}@app.rb:#{20 + _1}", weight / 10] }

  def count_up(seconds)
    stop_at = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
    while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop_at
      count = 0
      count += 1 while count < 200_000
    end
  end

  def test_a_method_has_its_c_functions_and_its_collections
    hot = "#{MAIN};App#unique@app.rb:7"
    result = sketched([["#{hot};Array#include?", 400], [hot, 100], [hot, 100, :gc], *others(400)])
    found = assert_finds(:hot_method, result,
                         /App#unique took 600 ms, 60% of the time, most of it in Array#include/)

    assert_equal ["app.rb", 7, 0.6], [*found.values_at(:file, :line), found[:seconds].round(6)]
  end

  def test_a_librarys_method_is_placed_at_the_line_that_calls_it
    hot = "#{MAIN};App#cell@app.rb:7;Pdf#order@gem:pdf-1.0:lib/pdf.rb:90"
    found = assert_finds(:hot_method, sketched([[hot, 590], *others(410)]), /Pdf#order took 590 ms/)

    assert_equal ["app.rb", 7, "Call it less often."],
                 found.values_at(:file, :line, :advice)
  end

  def test_a_regexp_even_at_the_top_of_a_script
    found = assert_finds(:hot_method, sketched([["#{MAIN};Regexp#match?", 900]]), /\AHot Regexp/)

    assert_includes found[:advice], "backtrack"
  end

  def test_look_alikes
    method = "#{MAIN};App#run@app.rb:7"
    [others(2000), [[method, 250], *others(750)], [[method, 150]], [[MAIN, 900]],
     [["#{method};SQLite3::Statement#step", 900]], [["#{method};BCrypt::Engine.__bc_crypt", 900]],
     [[method, 300], [method, 2000, :blocked]], [["#{method};Kernel#require", 400]],
     [[method, 500], ["#{method};App#now@app.rb:3;Process.clock_gettime", 400]]].each do |samples|
      refute_finds :hot_method, sketched(samples)
    end
  end

  def test_a_method_that_another_finding_explains
    hot = "#{MAIN};App#build@app.rb:7"

    assert_equal [:gc_heavy], sketched([[hot, 600], [hot, 400, :gc]]).findings.map { _1[:rule] }
  end

  def test_a_slow_initializer_is_one_finding
    hot = "Kernel#load;<top (required)>@config/initializers/codes.rb:2;Codes.read@codes.rb:4"

    assert_equal([:slow_boot], sketched([[hot, 900]]).findings.map { _1[:rule] })
  end

  def test_each_route_is_judged_by_its_own_time
    result = VernierRs.profile do
      VernierRs.request("export") { count_up(0.3) }
      VernierRs.request("page") { sleep 0.7 }
    end

    assert_finds :hot_method, result, /#count_up took .* of export\z/, at: :count_up
  end
end
