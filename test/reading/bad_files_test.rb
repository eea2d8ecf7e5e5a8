# frozen_string_literal: true

require "test_helper"

# A file that can't be read gets one line that names it and the cause.
class BadFilesTest < ProfilerTest
  GOOD = File.read("#{ROOT}/test/fixtures/v1-wall.json", encoding: "UTF-8")

  def test_truncated_and_empty_files
    raw_pprof = Zlib.gunzip(VernierRs::Result.load(StringIO.new(GOOD)).to_pprof)
    [GOOD[0, 900], Zlib.gzip(GOOD)[0, 900], raw_pprof[0..-3], "a;b 1\na;c",
     Marshal.dump({ frames: { 1 => { name: "a" } } }).chop, '{"nodes": [{'].each do |content|
      assert_refused "is truncated", content
    end
    ["", " \r\n", Zlib.gzip("")].each { assert_refused "is empty", _1 }
  end

  def test_foreign_files
    { "puts :hello\n" => "line 1 doesn't end in a count",
      "# diff\na;b 1 2\na 0 3\n" => "line 2 has two counts",
      Marshal.dump({ user: 1 }) => "the frames of StackProf's",
      '{"frames": {"a.png": {}}}' => "the frames of StackProf's",
      Marshal.dump({ metadata: ["x" * 9999] * 99 }) => "repeated too often",
      '{"nodes": [{"id": 1}]}' => "missing field `callFrame`",
      '[{"ph": "X"}]' => "Chrome's traces",
      "\4\b#{"{\6:\6a" * 100_000}" => "too many levels",
      '{"traceEvents": []}' => "Chrome's traces",
      "\x89PNG\r\n\x1A\n\0\0".b => "binary, but not pprof",
      '{"name": "shop"}' => "has no threads",
      '{"threads": 4}' => "of no known format",
      '{"nodes": [{"id": 1, "parent": 1, "callFrame": {}}]}' => "a cycle",
      '{"threads": [{}]}' => "save it from there",
      %({"counters": #{"[" * 100_000}) => "recursion limit" }
      .each { |content, cause| assert_refused cause, content }
  end

  def test_whole_files_of_other_kinds_are_named
    { '{"head": {}, "startTime": 1, "samples": [2]}' => /older kind of cpuprofile: .*speedscope/,
      '{"head": {}, "samples": []}' => "V8 heap profile",
      '{"snapshot": {}, "nodes": [9, 1]}' => "V8 heap snapshot",
      '{"frames": [], "profile": {}, "fileType": "Recorded"}' => "Firefox's old devtools",
      '{"meta":{"version": 3}, "threads": ["{}"]}' => "old or raw",
      '{"meta":{"version": 4}, "threads": [{"stringArray": []}]}' => "old or raw",
      %({"type":"ROOT", "root":"vm"}\n{"address":"0x1"}\n) => "ObjectSpace dump",
      Zlib.gzip(%(rbspy02\n{"sample_rate":99}\n)) => "rbspy report",
      "version: 1\ncreator: x\nevents: Time\nfn=main\n16 20\n" => "callgrind",
      "ruby 7 [002] 12.345678: 1 cpu-clock:\n\t6f1 main (/bin/ruby)\n" => "perf script",
      "PERFILE2h\0\0\0" => "samply import",
      "goroutine profile: total 7\n1 @ 0x44cb3\n" => "pprof's legacy",
      [0, 3, 0, 10_000, 0].pack("Q<*") => "pprof's legacy" }
      .each { |content, kind| assert_refused(/can be read: it is .*#{kind}/, content) }
  end

  def test_a_million_lists_that_never_end_are_not_each_searched_for_their_end
    isolated { assert_refused "of no known format", "{#{'"samples":{"stack":[' * 1_000_000}}" }
  end

  def test_inconsistent_files
    { %w[stackTable prefix] => [0, "a cycle"],
      %w[samples stack] => [9999, "stack 9999 is out of range"],
      %w[stackTable frame] => [9999, "frame 9999"], %w[frameTable func] => [9999, "function 9999"],
      %w[funcTable name] => [9999, "string 9999"], %w[markers phase] => [9, "phase 9"],
      %w[samples weight] => [2**63, "too large to add up"],
      %w[samples time] => ["\e[2J", "a time can't be"] }
      .each do |keys, (value, cause)|
        assert_refused cause, (changed { _1["threads"][0].dig(*keys)[0] = value })
      end
    [%w[samples time], *%w[markers].product(%w[name startTime endTime phase data])].each do |keys|
      assert_refused "#{keys.first} has columns of", (changed { _1["threads"][0].dig(*keys).pop })
    end
    assert_refused "line 2 doesn't end in a count", "a 1\nb -1\nc 1\n"
  end

  def test_markers_that_lack_a_column
    %w[name startTime endTime phase data].each do |key|
      assert_refused "markers has columns of", (changed { _1["threads"][0]["markers"].delete(key) })
    end
  end

  def test_a_later_format_version_asks_for_an_upgrade
    later = changed { _1["meta"]["vernierRs"]["formatVersion"] = 99 }
    [later, later.sub('"wall"', '"novel"')].each do |content|
      assert_refused(/format version 99.*upgrade/, content)
    end
  end

  def test_a_file_that_unpacks_past_the_limit
    bomb = Zlib.gzip(" " * (1 << 20)) * 1025

    assert_refused "limit of 1073741824 bytes", bomb
    assert_refused "limit of 100 bytes", GOOD, max_bytes: 100
    assert_refused "limit of 67108864 bytes", Zlib.gzip("\0" * (1 << 20)) * 65
  end

  def test_files_that_cannot_be_opened
    causes = { path("absent") => "No such file or directory", folder => "Is a directory" }
    causes.each do |name, cause|
      error = assert_raises(VernierRs::Error) { VernierRs::Result.load(name) }

      assert_equal "can't read #{name.inspect}: #{cause}", error.message
    end
    assert_raises(ArgumentError) { VernierRs::Result.load(nil) }
  end

  def test_the_command_and_parsed_profile_say_the_same
    File.write(path("odd\e name"), "{")
    outcome = vernier_rs("view", "odd\e name")
    error = assert_raises(VernierRs::Error) do
      VernierRs::ParsedProfile.read_file(path("odd\e name"))
    end

    complaint =
      %(vernier-rs: "odd\\u{1b} name" is truncated: it ends in the middle of the profile\n)
    assert_equal [complaint, 2], [outcome.err, outcome.status.exitstatus]
    assert_match(/name" is truncated/, error.message)
  end

  private

  def changed(&) = JSON.generate(JSON.parse(GOOD).tap(&))

  def assert_refused(cause, content, **options)
    File.binwrite(path("bad"), content)
    message = assert_raises(VernierRs::Error) do
      VernierRs::Result.load(path("bad"), **options)
    end.message

    assert_match(/\A#{Regexp.escape(path("bad").inspect)} [[:print:]]+\z/, message)
    assert_match cause, message
  end
end
