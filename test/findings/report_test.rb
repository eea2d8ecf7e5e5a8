# frozen_string_literal: true

require "test_helper"

class FindingsReportTest < ProfilerTest
  # Each of the locks is held in a method of its own, a later one for longer.
  def contended(names)
    holders = names.each_with_index.map do |name, index|
      hold = "lock.synchronize { sleep 0.0#{30 + index} }"
      source = "define_singleton_method(#{name.dump}) { |lock| #{hold} }"
      [Module.new.tap { _1.instance_eval(source, "#{name}.rb", 1) }.method(name), Mutex.new]
    end
    VernierRs.profile do
      holders.flat_map { |hold, lock| Array.new(20) { Thread.new(lock, &hold) } }.each(&:join)
    end
  end

  needs :lock_holders
  def test_every_report_opens_with_the_five_costliest
    result = contended(%w[a b c d e f])
    found = result.findings
    message = found.first[:message]

    assert_equal %i[rule message advice seconds file line], found.first.keys
    assert_equal 5, found.size
    assert_equal(found.sort_by { -_1[:seconds] }, found)
    assert_equal JSON.parse(JSON.generate(found)), view_json(result)["findings"]
    assert view(result).start_with?("1. #{message}  #{found.first[:file]}:1\n   Move that wait")
    assert_match(/\A# Vernier Profile\n\n## Findings\n\n1\. \*\*Lock contention/,
                 result.to_markdown)
    assert_match(%r{</h1>\n<ol id="findings">\n<li><b>Lock contention}, result.to_html)
  end

  def test_a_files_name_stays_text
    result = contended(["<b>\e[2J*x*"])

    refute_includes view(result), "\e"
    refute_includes result.to_html[%r{<ol.*</ol>}m], "<b>\\u"
    assert_includes result.to_html[%r{<ol.*</ol>}m], "&lt;b&gt;"
  end

  def test_a_healthy_profile_and_a_short_one_say_so
    short = VernierRs.profile(interval: 100_000) { 3.times { GC.start } }

    assert_match(/\ANothing stands out\.\n\nMode/, view(VernierRs.profile { sleep 0.1 }))
    assert_match(/\AThere are too few samples for any finding\./, view(short))
    assert_empty short.findings
  end

  def test_late_samples_are_in_the_summary_only_if_they_matter
    profile = firefox(VernierRs.profile { sleep 0.01 })
    few, many = [20, 1000].map do |late|
      profile["meta"]["vernierRs"].update("collectedSamples" => 1000, "droppedSamples" => { late: })
      view(VernierRs::Result.load(StringIO.new(JSON.generate(profile))))[/^Samples +(.*)/, 1]
    end

    assert_equal "1,000 collected", few
    assert_match(/50% late \(their time went to the next stack/, many)
  end
end
