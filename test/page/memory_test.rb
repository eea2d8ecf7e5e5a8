# frozen_string_literal: true

require "test_helper"

class PageMemoryTest < ProfilerTest
  def make_strings = Array.new(50) { "x" * 100_000 }

  def make_arrays = Array.new(50) { Array.new(1000) }

  def test_a_retained_class_leads_to_its_lines
    result = VernierRs.trace_retained { @kept = [make_strings, make_arrays] }
    seen = opening(result, <<~JS)
      const seen = [await page.textContent("#detail"), await page.textContent("#table-classes tbody tr")];
      await pick("#table-classes", "Array");
      return [...seen, (await rows("#table-sites"))[0], await texts(".chip")];
    JS

    assert_includes seen[0], format("%.1f MB, 100.0%%", result.total_bytes / 1e6)
    assert_match(/\A5\.0 MB.*String/, seen[1])
    assert_match(/\A40\d\.\d kB.*#make_arrays .*memory_test.rb:8\z/, seen[2].join(" "))
    assert_equal ["class Array"], seen[3]
  end

  needs :malloc
  def test_native_memory_is_by_library
    succeeded(run_script(<<~RUBY, "-W0", "-rfiddle"))
      VernierRs.profile(mode: :malloc, out: "malloc.json") { 5.times { Fiddle.malloc(1_000_000) } }
    RUBY
    seen = opening(VernierRs::Result.load(path("malloc.json")), <<~JS)
      return await page.textContent("#table-classes tbody tr");
    JS

    assert_match(/\A5\.0 MB.*fiddle\.so/, seen)
  end

  needs :object_sizes
  def test_a_time_profiles_allocations_have_a_graph_of_their_own
    result = VernierRs.profile(allocation_interval: 1) { (first_work(0.05) && nil) || make_strings }
    seen = opening(result, <<~JS)
      await page.selectOption("#weight", "objects");
      return [await share("PageMemoryTest#make_strings"), await page.textContent("#detail")];
    JS

    assert_operator seen.first, :>=, 98
    assert_includes seen.last, format("%.1f MB, 100.0%%", result.total_bytes / 1e6)
  end

  needs :bursts, :object_sizes
  def test_estimates_keep_the_terminals_doubt_and_lead_to_their_lines
    succeeded(run_script(<<~RUBY))
      def churn = 2000.times { Object.new }
      VernierRs.profile(allocation_interval: 100, duty_cycle: 0.5, out: "p.json") { repeat_for(0.4) { churn } }
    RUBY
    terminal = JSON.parse(vernier_rs(*%w[view p.json --allocations --by line --json]).out)["sites"]
    doubt, margin, order, title = opening("p.json", <<~JS)
      await visit("objects=1&threads=0");
      const seen = [await fact("allocated"), await page.getAttribute("#table-sites [data-key=margin]", "data-value")];
      seen.push(await page.locator("#tables > section").evaluateAll((all) => all.slice(0, 2).map((it) => it.id)));
      await page.click("#table-sites .pickable");
      return [...seen, await page.textContent("#method-section h2")];
    JS

    assert_match(/estimated from 1 in .*, in bursts \(±\d+%\)/, doubt)
    assert_in_delta terminal.first["margin"], Float(margin), 0.001
    assert_equal %w[table-classes table-sites], order
    assert_match(/churn/, title)
  end

  needs :object_sizes
  def test_a_pprof_files_allocated_bytes_are_not_time
    VernierRs.profile(allocation_interval: 1, out: path("p.pb.gz")) { make_strings }
    succeeded(vernier_rs(*%w[convert p.pb.gz page.html --sample-type alloc_space]))
    seen = opening(nil,
                   'return [await page.isVisible("#weight"), await page.textContent("#detail")];')

    refute seen.first
    assert_match(/\A5\.\d MB/, seen.last)
  end

  needs :heap_snapshot
  def test_a_heap_diffs_class_leads_to_no_frame
    succeeded(run_script(<<~RUBY))
      VernierRs.heap_snapshot(out: "a.json")
      CACHE = Array.new(100) { "x" * 100_000 }
      VernierRs.heap_snapshot(out: "b.json")
    RUBY
    succeeded(vernier_rs(*%w[diff a.json b.json -o page.html]))
    seen = opening(nil, <<~JS)
      await page.click(".frame:nth-child(2)");
      return [(await rows("#table-classes"))[0].at(-1), await page.locator("#table-classes .pickable").count(), await page.innerText("body")];
    JS

    assert_equal ["String", 0], seen.first(2)
    refute_match(/method|callers/i, seen.last)
  end

  needs :heap_snapshot
  def test_a_heap_snapshot_has_the_account_of_rss_and_a_tree_of_holders
    succeeded(run_script(<<~RUBY))
      CACHE = { rows: Array.new(300) { "x" * 100_000 } }
      VernierRs.heap_snapshot(out: "heap.json")
    RUBY
    memory = VernierRs::Result.load(path("heap.json")).memory
    account, tree = opening("heap.json", <<~JS)
      return [await texts("#account-legend .key"), await page.innerText("#holder-tree")];
    JS

    assert_includes account, format("%.1f MB live objects", memory[:objects] / 1e6)
    assert_match(/30\.0 MB .* CACHE \(Hash\)\n30\.0 MB .*Array.*\n30\.0 MB .*String/, tree)
  end
end
