# frozen_string_literal: true

require "test_helper"

# The page, in a browser with no network.
class HtmlTest < ProfilerTest
  HELPERS = <<~JS
    const frame = (name) => page.locator(".frame").getByText(name, { exact: true });
    const share = async (name) => {
      const [box, all] = [await frame(name).boundingBox(), await page.locator("#flame").boundingBox()];
      return Math.round((100 * box.width) / all.width);
    };
    const rows = () => page.locator("#methods tbody tr").evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
  JS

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

  def test_the_timeline_shows_each_thread_and_picks_one
    seen = opening(shop, <<~JS)
      const running = page.locator(".track", { hasText: "worker" }).locator("path").first();
      const seen = [await page.locator(".track").allTextContents(), await running.evaluate((shape) => shape.getBBox().width)];
      await page.selectOption("#scope", "all");
      await page.locator(".track", { hasText: "worker" }).click();
      return [...seen, await share("count"), await share("Thread::Queue#pop"), await page.textContent("#summary")];
    JS

    assert_equal [%w[main worker], 240, 40, 60], seen.first(4)
    assert_includes seen.last, "100 ms running, 60 ms idle"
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
      const texts = (selector) => page.locator(selector).allTextContents();
      return [await texts(".frame"), await texts(".track"), await texts("#table-wait_sites td.name"), await page.title()];
    JS

    waits = names.map { "in #{_1}, at #{_1} #{_1}:1" }

    assert_equal [["all", *names].sort, names.sort, waits.sort], seen.first(3).map(&:sort)
    assert_equal "#{names.first} · vernier_rs", seen.last
  end

  def test_a_deep_stack_is_folded_until_it_is_asked_for
    VernierRs.profile(mode: :custom, out: path("p.json")) do |collector|
      nested(3000) { collector.sample }
    end
    folded, whole = opening("p.json", <<~JS)
      const folded = await page.locator(".frame").count();
      await page.getByText(/… \\d+ frames/).click();
      return [folded, await page.locator(".frame").count()];
    JS

    assert_equal 5, folded
    assert_operator whole, :>, 3000
  end

  def test_a_heap_is_in_bytes
    result = VernierRs.trace_retained(out: path("p.json")) do
      @kept = Array.new(50) { "x" * 100_000 }
    end
    seen = opening("p.json", <<~JS)
      return [await page.textContent("#detail"), await page.textContent("#table-classes tbody tr")];
    JS

    assert_includes seen.first, format("%.1f MB, 100.0%%", result.total_bytes / 1e6)
    assert_match(/\A5\.0 MB.*String/, seen.last)
  end

  def test_a_differential_flame_graph_is_red_for_more_blue_for_less_and_grey_for_noise
    sketch("a.json", { "main" => [["slower", 400], ["faster", 900], ["same", 500]] })
    sketch("b.json", { "main" => [["slower", 900], ["faster", 400], ["same", 510]] })
    succeeded(vernier_rs("diff", "a.json", "b.json", "--output", "page.html"))
    colours = opening(nil, <<~JS).map { _1.scan(/\d+/).map(&:to_i) }
      const colour = (name) => frame(name).evaluate((box) => getComputedStyle(box).backgroundColor);
      return Promise.all(["slower", "faster", "same"].map(colour));
    JS

    assert_equal([1, -1, 0], colours.map { |red, _, blue| (red - blue).fdiv(60).round <=> 0 })
  end

  private

  def shop
    sketch("p.json", { "main" => [["<main>@shop.rb:9;sell@shop.rb:2", 40],
                                  ["<main>@shop.rb:9;sell@shop.rb:3;Array#sort", 20]],
                       "worker" => [["count@shop.rb:6", 40], ["Thread::Queue#pop", 60, :blocked]] })
  end

  def opening(file, script)
    VernierRs::Result.load(path(file)).write(out: path("page.html")) if file
    browse("await page.goto(#{"file://#{path("page.html")}".to_json});\n#{HELPERS}\n#{script}")
  end
end
