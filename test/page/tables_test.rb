# frozen_string_literal: true

require "test_helper"

class PageTablesTest < ProfilerTest
  def test_any_column_sorts_every_row_and_the_focus_is_never_lost
    samples = (1..40).map { ["top@a.rb:1;m#{_1}@a.rb:#{_1 + 1}", _1] }
    sketch("p.json", { "main" => samples })
    seen = opening("p.json", <<~JS)
      const first = async () => (await rows())[0].at(-1);
      const focused = () => page.evaluate(() => document.activeElement.id || document.activeElement.textContent);
      const seen = [await first()];
      for (const heading of ["total", "total", "name"]) {
        await page.locator("#methods th").getByRole("button", { name: heading }).press("Enter");
        seen.push(await first());
      }
      seen.push(await focused());
      await page.press("#table-methods .more", "Enter");
      seen.push(await page.evaluate(() => document.activeElement.sectionRowIndex));
      await pick("#methods", "m7");
      seen.push(await focused());
      await page.press(".chip", "Enter");
      return [...seen, await focused()];
    JS

    assert_equal ["m40 a.rb:1", "top a.rb:1", "m1 a.rb:1", "m1 a.rb:1", "name", 15,
                  "method-section", "selection"], seen
  end

  def test_a_written_table_sorts_grows_and_says_where_it_was_cut
    { "a.json" => 1, "b.json" => 2 }.each do |name, factor|
      sketch(name, { "main" => (1..120).map { ["m#{_1}@a.rb:1", factor * (_1 + 400)] } })
    end
    succeeded(vernier_rs("diff", "a.json", "b.json", "--output", "page.html"))
    seen = opening(nil, <<~JS)
      await page.locator("#table-methods th").getByRole("button", { name: "before" }).dblclick();
      for (const _ of [1, 2]) await page.click("#table-methods .more");
      const all = await rows("#table-methods");
      return [all.length, all[0].at(-1), await page.textContent("#table-methods p"), await page.textContent("h1")];
    JS

    assert_equal [100, "m21 a.rb"], seen.first(2)
    assert_match(/only the first 100 rows/, seen[2])
    assert_equal 'What changed from "a.json" to "b.json"', seen[3]
  end

  def test_a_diffs_row_leads_to_the_method_of_its_own_file_and_the_graph_says_what_it_lacks
    { "a.json" => 100, "b.json" => 900 }.each do |name, weight|
      sketch(name, { "main" => [["<top (required)>@x.rb:1", 1000], ["wait@x.rb:2", 50, :stalled],
                                ["<top (required)>@y.rb:1", weight]] })
    end
    succeeded(vernier_rs("diff", "a.json", "b.json", "--output", "page.html"))
    detail, note = opening(nil, <<~JS)
      await page.locator("#table-methods tr", { hasText: "y.rb" }).click();
      return [await page.textContent("#detail"), await page.textContent(".note:visible")];
    JS

    assert_match(/\A900 ms, .* was 100 ms +· +<top \(required\)> +y.rb/, detail)
    assert_match(/leaves out the waits .*: 50 ms before, and 50 ms after/, note)
  end

  def test_a_method_has_the_applications_lines_that_it_runs_under
    build = "Gem#build@gem:g-1.0:g.rb:1;Class#new;Gem#initialize@gem:g-1.0:g.rb:5"
    sketch("p.json", { "main" => [["list@a.rb:3;#{build}", 30], ["show@a.rb:8;#{build}", 70]] })
    seen = opening("p.json",
                   'await pick("#methods", "Gem#initialize"); return rows("#method-application");')

    assert_equal [["70 ms", "70.0%", "show a.rb:8"], ["30 ms", "30.0%", "list a.rb:3"]], seen
  end

  def test_processes_and_slow_against_fast_are_there
    result = VernierRs.profile do
      20.times { |index| VernierRs.request("page") { sleep(index.zero? ? 0.5 : 0.001) } }
    end
    seen = opening(result, <<~JS)
      return [await rows("#table-utilisation"), await rows("#table-slow_against_fast")];
    JS

    assert_equal [1, "page"], [seen.first.size, seen.last.first.last]
  end

  def test_an_unfinished_request_and_a_test_can_be_picked
    succeeded(run_script(<<~RUBY, "-rminitest", "-rvernier_rs/minitest"))
      class ATest < Minitest::Test; def test_a = sleep(0.02); end
      started = Queue.new
      VernierRs.profile(out: "p.json") do
        ATest.new("test_a").run
        Thread.new { VernierRs.request("stuck", id: "s1") { started.push(1) && sleep } }
        started.pop && sleep(0.02)
      end
    RUBY
    seen = opening("p.json", <<~JS)
      const seen = [await page.isVisible("#table-routes"), await page.isVisible("#table-test_phases")];
      for (const table of ["unfinished_requests", "slowest_tests"]) {
        await page.click(`#table-${table} .pickable`);
        seen.push(await page.textContent(".chip"), await fact("flags"));
      }
      return seen;
    JS

    assert_equal [false, true], seen.first(2)
    assert_match(/ stuck unfinished .* --request s1\z/, seen[2, 2].join(" "))
    assert_match(/ ATest#test_a .* --request 'ATest#test_a'\z/, seen[4, 2].join(" "))
  end

  def test_a_folders_releases_are_named_and_a_route_has_only_its_own_releases_samples
    FileUtils.mkdir(path("all"))
    { "v1" => :first_work, "v2" => :second_work }.each do |release, work|
      VernierRs.profile(out: path("all/#{release}.json"), release:) do
        VernierRs.request("page") { send(work, 0.03) }
      end
    end
    File.write(path("page.html"), VernierRs.const_get(:Native)::Query.new({}).page([path("all")]))
    releases, frames = opening(nil, <<~JS)
      await pick("#table-routes", "[v2] page");
      return [await fact("releases"), await texts(".frame")];
    JS

    assert_match(/v1 from .*v2 from/, releases)
    assert_equal ["second_work"], frames.join.scan(/(?:first|second)_work/).uniq
  end

  def test_other_tools_files_get_no_states_and_no_interval_that_they_lack
    seen = %w[stackprof-raw.dump speedscope.json].map do |name|
      opening(VernierRs::Result.load("#{ROOT}/test/fixtures/#{name}"),
              "return page.innerText('body');")
    end

    seen.each { refute_match(/on a CPU/, _1) }
    refute_match(/sampled every/, seen.last)
  end
end
