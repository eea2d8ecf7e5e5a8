# frozen_string_literal: true

require "test_helper"

class PageSelectionTest < ProfilerTest
  def two_halves
    sketch("p.json", { "main" => ([["early@a.rb:1", 1]] * 500) + ([["late@a.rb:2", 1]] * 500),
                       "worker" => [["count@a.rb:6", 400], ["Thread::Queue#pop", 600, :blocked]] })
  end

  def test_a_dragged_stretch_drives_the_page_and_survives_reload_and_back
    seen = opening(two_halves, <<~JS)
      const view = async () => [(await texts(".frame")).sort(), await fact("duration"), await page.isVisible("#clear")];
      const lane = await page.locator(".lane").first().boundingBox();
      await page.mouse.move(lane.x + 0.6 * lane.width, lane.y + 5);
      await page.mouse.down();
      await page.mouse.move(lane.x + lane.width + 9, lane.y + 5, { steps: 3 });
      await page.mouse.up();
      const seen = [await view()];
      await page.reload();
      seen.push(await view());
      await page.click("#clear");
      seen.push(await view());
      await page.goBack();
      await page.waitForSelector(".chip");
      return [...seen, await view()];
    JS

    assert_equal [%w[all late], true], seen.first.values_at(0, 2)
    assert_in_delta 400, seen.first[1].to_i, 2
    assert_equal [seen.first, seen.first], seen.values_at(1, 3)
    assert_equal [%w[all count early late], "1.00 s", false], seen[2]
  end

  def test_threads_and_states_are_picked_and_an_empty_selection_says_so
    seen = opening(two_halves, <<~JS)
      await page.selectOption("#scope", "all");
      await pick("#timeline", "worker");
      const seen = [await share("count"), await share("Thread::Queue#pop"), await fact("time"), await page.isVisible("#empty")];
      await page.selectOption("#scope", "gc");
      return [...seen, await page.innerText("#empty")];
    JS

    assert_equal [40, 60, "400 ms running, 600 ms idle", false, "No samples in this selection."],
                 seen
  end

  def test_the_timeline_has_the_time_of_day_and_zooms
    seen = opening(two_halves, <<~JS)
      const isGreenAt = (x) => page.locator(".track", { hasText: "worker" }).locator("canvas").evaluate((canvas, x) => {
        const [red, green] = canvas.getContext("2d").getImageData(x * canvas.width, 7, 1, 1).data;
        return green > red + 50;
      }, x);
      const seen = [(await texts("#axis span"))[0], await isGreenAt(0.3), await isGreenAt(0.9)];
      await page.fill("#to", "0.2");
      await page.press("#to", "Enter");
      await page.click("#zoom-in");
      return [...seen, await isGreenAt(0.9)];
    JS

    assert_equal [Time.at(1e9).strftime("%T.0"), true, false, true], seen
  end

  def test_a_backwards_stretch_is_refused
    seen = opening(two_halves, <<~JS)
      for (const [id, value] of [["#from", "0.6"], ["#to", "0.2"]]) {
        await page.fill(id, value);
        await page.press(id, "Enter");
      }
      const seen = [await page.isVisible("#backwards"), await fact("duration")];
      await visit("from=0.9&to=0.1");
      return [...seen, await page.isVisible("#backwards"), await fact("duration")];
    JS

    assert_equal [true, "400 ms", false, "1.00 s"], seen
  end

  def test_a_slow_requests_waterfall_has_only_its_own_steps_and_an_axis
    result = VernierRs.profile(metadata: { request: "slow", id: "s1" }) do |collector|
      { "slow" => "s1", "other" => "o1" }.map do |name, id|
        Thread.new do
          VernierRs.request(name, id:) do
            collector.record_interval("#{name} step") do
              sleep 0.05
            end
          end
        end
      end.each(&:join)
    end
    steps, ticks = opening(result, <<~JS)
      return [await texts("#waterfall .label"), await texts("#waterfall-axis span")];
    JS

    assert_equal ["slow step"], steps.join.scan(/\w+ step/)
    assert_match(/\A0 \d+(\.0)? ms /, ticks.join(" "))
  end

  def test_many_threads_are_grouped
    threads = Array.new(300) { ["pool #{_1}", [["work@a.rb:1", 5]]] }.to_h
    sketch("p.json", { "main" => [["boot@a.rb:2", 5]], **threads })
    seen = opening("p.json", <<~JS)
      const seen = [await texts(".track .label > :first-child")];
      await pick("#timeline", "pool # (300 threads)");
      await page.click(".opener");
      return [...seen, await fact("time"), await page.locator(".track").count()];
    JS

    assert_equal [["pool # (300 threads)", "main"], "1.50 s running"], seen.first(2)
    assert_includes 10..45, seen.last
  end

  def test_a_route_leads_to_its_slowest_request_and_that_to_its_waterfall
    result = busy_server(0.5)
    slowest = result.requests.select { _1[:name] == "orders" }.max_by { _1[:seconds] }
    seen = opening(result, <<~JS)
      await pick("#table-routes", "orders");
      const names = (await rows("#table-slowest_requests")).map((row) => row.at(-1).split(" ")[1]);
      await page.click("#table-slowest_requests tbody tr");
      return [[...new Set(names)], new URL(page.url()).hash, await texts("#waterfall .label"), await fact("sql"), await page.locator("#waterfall i").count()];
    JS
    queries = seen[3].to_i

    assert_equal [["orders"], "#route=orders&request=#{slowest[:id]}", queries],
                 seen.values_at(0, 1, 4)
    assert_match(/, #{queries} times SELECT \* FROM customers/, seen[2].last)
  end

  def test_a_page_names_its_request_and_says_what_it_was_made_of
    result = busy_server(0.2)
    request = result.requests.first
    result.write(out: path("p.json"))
    succeeded(vernier_rs(*%w[convert p.json page.html --thread worker --ignore export]))
    texts = "return [await page.title(), await page.textContent('#filters')];"

    assert_equal "This page was made of only threads named worker; stacks without export.",
                 opening(nil, texts).last
    assert_equal ["#{request[:name]} · vernier_rs",
                  "This page was made of only request #{request[:id]}."],
                 opening(result.select(request: request[:id]), texts)
  end

  def test_hostile_labels_requests_and_markers_stay_text_and_so_does_the_address
    name = "</script><img src=x onerror=alert(1)>'\"&#%=\e[2J"
    result = VernierRs.profile do |collector|
      VernierRs.request(name, id: name, labels: { name.delete("=") => name }) do
        collector.record_interval(name) { first_work(0.03) }
      end
    end
    seen = opening(result, <<~JS)
      for (const table of ["labels", "routes", "slowest_requests"]) await page.click(`#table-${table} tbody tr`);
      await page.reload();
      const seen = [(await texts("#waterfall .label")).at(-1), await page.isVisible("#empty"), await page.locator("img").count()];
      await visit("from=x&to=-1e99&threads=99&request=%&state=__proto__&zoom=1.1.9999&method=1e9&opened=7&window=5-1&label=&route=<b>");
      return seen;
    JS

    assert_includes seen.first, name.sub("\e", "\\u{1b}")
    assert_equal [false, 0], seen.drop(1)
  end
end
