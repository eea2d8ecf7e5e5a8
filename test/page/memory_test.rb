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
