# frozen_string_literal: true

require "test_helper"
require "zlib"

class FolderTest < ProfilerTest
  def setup = Dir.mkdir(path("all"))

  def test_each_file_that_is_no_profile_of_the_folders_kind_gets_one_warning
    %w[a.json.gz B.JSON.GZ].each { |name| job(name) }
    junk = { "empty.json.gz" => "", "notes.json" => '{"release":"7"}', "text.json" => "apples 3\n",
             "text2.json" => "pears 4\n", "text3.json" => "plums 5\n",
             "half.json.gz" => File.binread(path("all/a.json.gz"))[...-200],
             "head.json.gz" => File.binread(path("all/a.json.gz"), 100) }
    ignored = { "README" => "", ".draft.json" => "" }
    junk.merge(ignored).each { |name, bytes| File.binwrite(path("all/#{name}"), bytes) }
    File.symlink("absent", path("all/link.json"))

    [[], %w[--from +0s]].each do |flags|
      outcome = succeeded(vernier_rs("view", "all", "--json", *flags))
      warned = outcome.err.lines.grep(/skipping/).map { _1.scan(%r{"all/(.*?)"}).last.first }

      assert_equal junk.keys.sort, warned.sort
      assert_equal 2, JSON.parse(outcome.out).dig("routes", 0, "count")
    end
  end

  def test_a_named_file_must_be_good_and_a_folder_must_have_a_good_one
    File.write(path("all/empty.json"), "")

    assert_refused 'there is no profile in "all"', "all"
    job("a.json")
    assert_refused '"all/empty.json" is empty', "all", "all/empty.json"
    assert_refused %(can't read "gone.json": No such file or directory), "all", "gone.json"
  end

  def test_a_file_that_vanishes_after_the_listing_is_skipped_in_silence
    %w[a.json b.json].each { job(_1) }
    bytes = job("c.json").to_firefox
    File.mkfifo(path("pipe"))
    viewer = Thread.new { vernier_rs("view", "all", "pipe", "--json") }
    File.open(path("pipe"), "w") do |pipe|
      File.delete(path("all/a.json"))
      pipe.write(bytes)
    end
    outcome = succeeded(viewer.value)

    assert_equal ["", 3], [outcome.err, JSON.parse(outcome.out).dig("routes", 0, "count")]
  end

  def test_a_request_is_read_from_every_period_that_it_ran_in_and_from_no_other
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    flush = ->(name) { sleep(0.03) && collector.flush.tap { _1.write(out: path("all/#{name}")) } }
    first = flush.call("1.json")
    middle = VernierRs.request("job", id: 'the "one"') { flush.call("2.json") }
    periods = [first, middle, flush.call("3.json"), flush.call("4.json")]
    collector.stop
    # Only parsing it would show the damage.
    File.truncate(path("all/4.json"), File.size(path("all/4.json")) - 10)
    outcome = succeeded(vernier_rs("view", "all", "--json", "--request", 'the "one"'))
    expected = view_json(VernierRs::Result.merge(periods).select(request: 'the "one"'))
    summaries = [expected, JSON.parse(outcome.out)].map { _1["summary"] }

    assert_empty outcome.err
    assert_equal(*summaries.map { _1["duration"] })
    # Where a wait is cut depends on the samples before it, by up to an interval at each end.
    assert_in_delta(*summaries.map { _1["time"].values.sum }, 0.0011)
    assert_refused 'no request in the profile has the id "the"', "all", "--request", "the"
  end

  def test_a_header_rules_a_request_out_and_a_released_files_text_does
    id = "5f0c1b52-77aa-4c1e-9d55-0a3b7c9e1f20"
    [id, "other"].each do |name|
      VernierRs.profile(out: path("all/#{name}.json.gz")) { VernierRs.request("a", id: name) { 1 } }
    end
    # Unpacking it would show the damage.
    File.truncate(path("all/other.json.gz"), File.size(path("all/other.json.gz")) - 10)

    [id, id[0, 8]].each { assert_empty succeeded(vernier_rs("view", "all", "--request", _1)).err }
    assert_match(/skipping/, vernier_rs("view", "all", "--request", "other").err)
    released = succeeded(vernier_rs("view", "#{ROOT}/test/fixtures/periods", "--request", "1-4"))

    assert_match(/436 ms.* orders  1-4/, released.out)
  end

  def test_a_folder_gives_the_same_reports_as_its_files_loaded_and_merged
    results = [1000, 1500, 500].zip(%w[c a b]).map do |interval, name|
      VernierRs.profile(interval:, out: path("all/#{name}.json.gz"), metadata: { name => 1 }) do
        Array.new(3) { |n| Thread.new { 12.times { serve(n, _1) } } }.each(&:join)
      end
    end
    whole = VernierRs::Result.merge(results.rotate)

    [{}, { requests: true }, { waits: true }, { tree: true }, { by: "label" }].each do |options|
      flags = options.flat_map { |name, value| ["--#{name}", *(value unless value == true)] }
      report = succeeded(vernier_rs("view", "all", "--json", *flags)).out
      whole.write(out: path("whole.json"))

      assert_equal vernier_rs("view", "whole.json", "--json", *flags).out, report
    end
  end

  private

  def job(name)
    VernierRs.profile(out: path("all/#{name}")) { VernierRs.request("job") { sleep 0.01 } }
  end

  def serve(route, index)
    VernierRs.request("route #{route}") { spin(0.002) && sleep(index.zero? ? 0.02 : 0.001) }
  end

  def assert_refused(message, *arguments)
    outcome = vernier_rs("view", *arguments)

    assert_equal ["vernier-rs: #{message}\n", 2],
                 [outcome.err.lines.last, outcome.status.exitstatus]
  end
end
