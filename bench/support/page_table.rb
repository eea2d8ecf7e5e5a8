# frozen_string_literal: true

require "tmpdir"
require_relative "table"

module Bench
  # How large the HTML report of a long profile is, and how fast in headless Chromium.
  class PageTable < Table
    SAMPLES = [1_000_000, 10_000_000].freeze
    BROWSE = File.expand_path("../../test/support/browse.js", __dir__)

    # Each time runs until the frame after the change has been painted.
    SCRIPT = <<~JS
      const began = Date.now();
      await page.goto(address);
      await page.waitForSelector(".frame");
      await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
      const shown = Date.now() - began;
      const times = await page.evaluate(async () => {
        const length = JSON.parse(document.getElementById("data").textContent).duration / 1e9;
        const times = [];
        for (let turn = 1; turn <= 9; turn++) {
          const [field, began] = [document.getElementById("from"), performance.now()];
          field.value = (length * turn) / 50;
          field.dispatchEvent(new Event("change"));
          await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
          times.push(performance.now() - began);
        }
        return times;
      });
      return [shown, Math.max(...times)];
    JS

    private

    def title = "The page (targets: under 5 MB, shown in 2 s, and a selection followed in 200 ms)"

    def headings = ["Samples", "Size", "Shown after", "The slowest of 9 selections"]

    def each_row
      Dir.mktmpdir do |folder|
        SAMPLES.each do |count|
          page = work("long_profile", count, "#{folder}/#{count}.html")
          shown, followed = Array.new(passes) { browse(page) }.transpose.map { median(_1) }
          yield [count, format("%.1f MB", File.size(page) / 1e6), format("%.2f s", shown / 1e3),
                 format("%.0f ms", followed)]
        end
      end
    end

    def browse(page)
      script = "const address = #{"file://#{page}".to_json};\n#{SCRIPT}"
      JSON.parse(IO.popen(["node", BROWSE, script], &:read))
    end
  end
end
