# frozen_string_literal: true

require "test_helper"

class PageGraphTest < ProfilerTest
  def test_the_flame_graph_zooms_searches_and_inverts
    seen = opening(shop, <<~JS)
      const seen = { widths: [await share("sell"), await share("Array#sort")], rows: await rows() };
      await frame("sell").click();
      seen.zoomed = [await share("sell"), await share("Array#sort"), await frame("count").count()];
      await page.click("#reset");
      await page.fill("#search", "SORT");
      seen.found = [await page.locator(".match").allTextContents(), await page.textContent("#matched"), (await rows()).length];
      await page.check("#inverted");
      seen.inverted = await share("Array#sort");
      return seen;
    JS

    assert_equal({ "widths" => [60, 20], "zoomed" => [100, 33, 0],
                   "found" => [["Array#sort"], "20 ms match, 20.0%", 1],
                   "inverted" => 20 }, seen.except("rows"))
    assert_equal ["40 ms", "40.0%", "0", "60 ms", "60.0%", "sell shop.rb:1"], seen["rows"].first
  end

  def test_self_time_and_gc_are_the_terminals
    sketch("p.json", { "main" => [["sell@shop.rb:2", 30], ["sell@shop.rb:2", 20, :gc]] })
    row = ["30 ms", "60.0%", "20 ms", "50 ms", "100.0%"]

    assert_equal [[*row, "sell shop.rb:1"]], opening("p.json", "return rows();")
    assert_match(/#{row.join(" +")} +sell/, vernier_rs("view", "p.json").out)
  end

  def test_names_are_text
    names = ["</script><script>alert(1)</script>", "<!--<script>",
             "<img src=//example.invalid onerror=alert(1)>", "__proto__"]
    threads = names.to_h do |name|
      [name, [["#{name}@#{name}:1", 5], ["#{name}@#{name}:1", 5, :blocked]]]
    end
    sketch("p.json", threads)
    seen = opening("p.json", <<~JS)
      return [await texts(".frame"), await texts(".track button"), await texts("#table-wait_sites td.name"), await page.title()];
    JS

    waits = names.map { "in #{_1}, at #{_1} #{_1}:1" }

    assert_equal [["all", *names].sort, names.sort, waits.sort], seen.first(3).map(&:sort)
    assert_equal "#{names.first} · vernier_rs", seen.last
  end

  def test_library_frames_are_folded_until_a_click_opens_them
    stack = "<main>@a.rb:9;Rack#call@gem:rack-3.0:r.rb:1;Rack#inner@gem:rack-3.0:r.rb:2;show@a.rb:5"
    sketch("p.json", { "main" => [[stack, 10]] })
    folded, opened, reloaded, detail, closed = opening("p.json", <<~JS)
      const seen = [await texts(".frame")];
      await page.click(".frame.fold");
      seen.push(await texts(".frame"));
      await page.reload();
      await frame("show").hover();
      seen.push(await texts(".frame"), await page.textContent("#detail"));
      await page.click(".frame.opened");
      return [...seen, await texts(".frame")];
    JS

    assert_equal [["all", "<main>", "Rack#call", "show"]] * 2, [folded, closed]
    assert_equal [["all", "<main>", "Rack#call", "Rack#inner", "show"]] * 2, [opened, reloaded]
    assert_includes detail, "called at gem:rack-3.0:r.rb:2"
  end

  def test_recursion_is_folded_but_a_helper_that_is_called_twice_is_not
    stacks = [%w[walk] * 3000, %w[even odd] * 50, %w[top helper middle helper leaf]]
    samples = stacks.map { |names| [names.map { "#{_1}@a.rb:1" }.join(";"), 9] }
    sketch("p.json", { "main" => samples })
    folded, whole = opening("p.json", <<~JS)
      const folded = await texts(".frame");
      await page.check("#everything");
      return [folded, await page.locator(".frame").count()];
    JS

    assert_equal %w[all even helper helper leaf middle odd top walk], folded.sort
    assert_equal 1 + 3000 + 100 + 5, whole
  end

  def test_a_method_shows_its_callers_callees_and_lines_and_matches_only_itself
    sketch("p.json", { "main" => [["a@a.rb:1;match@m.rb:2", 30], ["b@a.rb:5;match@m.rb:3;scan", 10],
                                  ["a@a.rb:2;match?@m.rb:9", 60]] })
    seen = opening("p.json", <<~JS)
      await pick("#methods", "match");
      const parts = ["callers", "callees", "lines"].map((name) => rows(`#method-${name}`));
      return [await texts(".frame.match"), await page.textContent("#matched"), ...await Promise.all(parts)];
    JS

    assert_equal [%w[match match], "40 ms match, 40.0%: 1 of 2"], seen.first(2)
    assert_equal [[["30 ms", "75.0%", "a a.rb:1"], ["10 ms", "25.0%", "b a.rb:1"]],
                  [["30 ms", "75.0%", "(itself)"], ["10 ms", "25.0%", "scan"]],
                  [["30 ms", "75.0%", "m.rb:2"], ["10 ms", "25.0%", "m.rb:3"]]], seen.last(3)
  end

  def test_search_steps_to_a_match_that_is_folded_and_too_narrow_to_draw
    hidden = "top@a.rb:1;small@a.rb:2;Gem#outer@gem:g-1.0:g.rb:1;Gem#needle@gem:g-1.0:g.rb:2"
    sketch("p.json", { "main" => [["top@a.rb:1;Gem#needle@gem:g-1.0:g.rb:2", 9999], [hidden, 1]] })
    seen = opening("p.json", <<~JS)
      await page.fill("#search", "needle");
      const seen = [];
      for (const key of ["Enter", "Enter", "Shift+Enter"]) {
        await page.press("#search", key);
        seen.push([(await page.textContent("#matched")).split(": ")[1], await page.textContent(".current"), await frame("Gem#outer").count()]);
      }
      return seen;
    JS

    assert_equal [["1 of 2", "Gem#needle", 0], ["2 of 2", "Gem#needle", 1],
                  ["1 of 2", "Gem#needle", 0]], seen
  end

  def test_search_counts_a_nested_match_once_and_keeps_its_controls_in_sight
    stack = ["load_all@a.rb:1", *(1..80).map { "step#{_1}@a.rb:2" }, "load_one@a.rb:3"].join(";")
    sketch("p.json", { "main" => [[stack, 10]] })
    seen = opening("p.json", <<~JS)
      await page.fill("#search", "load");
      const seen = [];
      for (const _ of [1, 2, 3]) {
        await page.click("#next");
        const isSeen = (it) => it.contains(document.elementFromPoint(it.getBoundingClientRect().x + 9, it.getBoundingClientRect().y + 9));
        seen.push([await page.textContent("#matched"), await page.textContent(".current"), await page.locator("#search").evaluate(isSeen), await page.locator(".current").evaluate(isSeen)]);
      }
      return seen;
    JS
    first = ["10 ms match, 100.0%: 1 of 2", "load_all", true, true]

    assert_equal [first, ["10 ms match, 100.0%: 2 of 2", "load_one", true, true], first], seen
  end

  def test_frames_and_rows_are_reached_and_zoomed_by_keyboard
    seen = opening(shop, <<~JS)
      const focused = () => page.evaluate(() => document.activeElement.textContent);
      await page.focus("#inverted");
      const seen = [];
      for (const key of ["Tab", "ArrowDown", "ArrowRight", "ArrowLeft", "ArrowDown", "Enter"]) {
        await page.keyboard.press(key);
        seen.push(await focused());
      }
      seen.push(await share("sell"));
      await page.keyboard.press("Escape");
      seen.push(await share("sell"));
      await page.locator("#methods").getByRole("button", { name: "count" }).press("Enter");
      return [...seen, await page.textContent("#method-section:focus > h2")];
    JS

    assert_equal ["all", "<main>", "count", "<main>", "sell", "sell", 100, 60,
                  "count: 40 ms, 40.0% of the graph"], seen
  end

  def test_a_phone_has_room_for_names_and_both_schemes_have_contrast
    seen = opening(busy_server(0.3), <<~JS)
      await page.setViewportSize({ width: 375, height: 700 });
      const widths = await page.locator("td.name:visible").evaluateAll((all) => all.map((it) => it.clientWidth));
      const seen = [Math.min(...widths), await page.evaluate(() => document.documentElement.scrollWidth)];
      for (const colorScheme of ["light", "dark"]) {
        await page.emulateMedia({ colorScheme });
        seen.push(await page.evaluate(() => ["color", "backgroundColor"].map((it) => getComputedStyle(document.body)[it].match(/\\d+/)[0] > 128)));
      }
      return seen;
    JS

    assert_operator seen.first, :>, 300
    assert_equal [375, [false, true], [true, false]], seen.drop(1)
  end

  def test_a_comparison_has_states_a_search_and_one_colour_for_each_direction
    sketch("a.json",
           { "main" => [["slower", 400], ["faster", 900], ["same", 500], ["wait", 9, :blocked]] })
    sketch("b.json",
           { "main" => [["slower", 900], ["faster", 400], ["same", 510], ["wait", 900, :blocked]] })
    succeeded(vernier_rs("diff", "a.json", "b.json", "--output", "page.html"))
    seen = opening(nil, <<~JS)
      const blueness = (locator, property) => locator.first().evaluate((it, property) => {
        const pen = document.createElement("canvas").getContext("2d");
        pen.fillStyle = getComputedStyle(it)[property];
        pen.fillRect(0, 0, 1, 1);
        const [red, , blue] = pen.getImageData(0, 0, 1, 1).data;
        return Math.sign(Math.round((blue - red) / 60));
      }, property);
      const seen = { frames: await Promise.all(["slower", "faster", "same"].map((it) => blueness(frame(it), "backgroundColor"))) };
      seen.cells = await Promise.all([".worse", ".better"].map((it) => blueness(page.locator(`#table-methods ${it}`), "color")));
      await pick("#table-methods", "faster");
      seen.clicked = await page.textContent("#detail");
      await page.fill("#search", "slow");
      seen.found = [await texts(".frame.match"), (await rows("#table-methods")).map((row) => row.at(-1))];
      await page.fill("#search", "");
      await page.selectOption("#scope", "blocked");
      seen.blocked = [await texts(".frame"), await texts("section[id^=table-methods]:visible h2")];
      return seen;
    JS

    assert_equal [[-1, 1, 0], [-1, 1]], seen.values_at("frames", "cells")
    assert_match(/\A400 ms, .* was 900 ms +· +faster/, seen["clicked"])
    assert_equal [["slower"], ["slower"]], seen["found"]
    assert_equal [%w[all wait], ["time blocked: methods that changed (~ is within noise)"]],
                 seen["blocked"]
  end

  private

  def shop
    sketch("p.json", { "main" => [["<main>@shop.rb:9;sell@shop.rb:2", 40],
                                  ["<main>@shop.rb:9;sell@shop.rb:3;Array#sort", 20]],
                       "worker" => [["count@shop.rb:6", 40], ["Thread::Queue#pop", 60, :blocked]] })
  end
end
