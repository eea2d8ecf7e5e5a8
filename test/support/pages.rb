# frozen_string_literal: true

# Opens the HTML report in a browser with no network.
module Pages
  HELPERS = <<~JS
    const frame = (name) => page.locator(".frame").getByText(name, { exact: true });
    const share = async (name) => {
      const [box, all] = [await frame(name).boundingBox(), await page.locator("#flame").boundingBox()];
      return Math.round((100 * box.width) / all.width);
    };
    const texts = (selector) => page.locator(selector).allTextContents();
    const rows = (table = "#methods") => page.locator(`${table} tbody tr:visible`).evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
    const fact = (key) => page.textContent(`#summary [data-key="${key}"] dd`);
    const pick = (table, name) => page.locator(table).getByRole("button", { name, exact: true }).click();
    const visit = (hash) => page.evaluate((hash) => new Promise((done) => {
      addEventListener("hashchange", done, { once: true });
      location.hash = hash;
    }), hash);
  JS

  # Runs JavaScript on the page of that file or Result, or with nil, on the one that is there.
  def opening(source, script)
    source = VernierRs::Result.load(path(source)) if source.is_a?(String)
    source&.write(out: path("page.html"))
    browse(<<~JS)
      await page.goto(#{"file://#{path("page.html")}".to_json});
      await page.waitForSelector(".frame");
      #{HELPERS}
      #{script}
    JS
  end

  # Threads that serve requests, with queries, a lock, a contended GVL, GC and allocations.
  def busy_server(seconds, **options)
    lock = Mutex.new
    VernierRs.profile(interval: 1000, allocation_interval: 50, **options) do |collector|
      idle = parked_thread("reaper") { Queue.new.pop }
      Array.new(3) do |number|
        named_thread("worker #{%w[a b c][number]}") do
          serve_requests(collector, lock, number, seconds)
        end
      end.each(&:join)
      idle.kill.join
    end
  end

  private

  def serve_requests(collector, lock, number, seconds)
    random = Random.new(number)
    repeat_for(seconds) do
      name = %w[orders export].sample(random:)
      VernierRs.request(name, id: random.bytes(6).unpack1("H*"), labels: { tenant: number % 2 }) do
        name == "orders" ? list_orders(collector, random.rand(2..6)) : export(lock)
      end
    end
  end

  def list_orders(collector, count)
    count.times do
      start = collector.current_time
      sleep 0.002
      collector.add_marker(name: "sql.active_record", start:, finish: collector.current_time,
                           data: { sql: "SELECT * FROM customers WHERE id = ?" })
    end
    Array.new(20_000, &:to_s)
  end

  def export(lock)
    lock.synchronize { sleep(0.01) && first_work(0.01) }
    second_work(0.02)
  end
end
