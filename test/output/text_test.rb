# frozen_string_literal: true

require "test_helper"

# Whatever bytes the program uses for names and data, they come out readable.
class TextTest < ProfilerTest
  SPELLINGS = {
    "größe" => "größe",
    "größe".b => "größe",
    "größe".encode("ISO-8859-1") => "größe",
    "文字".encode("Shift_JIS") => "文字",
    "odd\xFF".b => 'odd\xFF'
  }.freeze

  def test_method_file_and_thread_names
    SPELLINGS.each do |given, shown|
      object = Object.new
      code = "def m_#{given} = sleep(0.02)".force_encoding(given.encoding)
      object.instance_eval(code, "f_#{given}.rb")
      result = VernierRs.profile { named_thread("t_#{given}") { object.send("m_#{given}") }.join }
      profile = firefox(result)

      assert_includes profile["threads"].map { _1["name"] }, "t_#{shown}"
      assert_includes strings_in(profile), "f_#{shown}.rb"
      assert(strings_in(profile).any? { _1.end_with?(".m_#{shown}") })
    end
  end

  def test_a_class_name_with_quotes_and_nul
    owner = Class.new { def wait = sleep(0.02) }.set_temporary_name("a \"b\"\n\0c")

    result = VernierRs.profile { owner.new.wait }
    assert_includes strings_in(firefox(result)), "a \"b\"\n\\x00c#wait"
  end

  def test_marker_data_and_metadata_that_json_cannot_hold
    cycle = [1].tap { _1 << _1 }
    mute = Class.new { def to_s = raise }.set_temporary_name("mute").new
    data = { nan: Float::NAN, low: -Float::INFINITY, wide: "文字".encode("UTF-16LE"), "\xFF" => "a\0",
             7 => 2**130, 8 => 2**70, cycle:, range: 1..2, mute: }
    shown = { "nan" => "NaN", "low" => "-Infinity", "wide" => "文字", '\xFF' => 'a\x00',
              "7" => (2**130).to_s, "8" => (2**70).to_s, "cycle" => [1, "..."], "range" => "1..2",
              "mute" => "#<mute>" }
    result = VernierRs.profile(metadata: data) do |collector|
      collector.add_marker(name: "m\xFE", start: 1, finish: 2, data:)
    end
    profile = firefox(result)

    assert_equal shown, profile.dig("threads", 0, "markers", "data").last.except("type")
    assert_equal shown, profile.dig("meta", "vernierUserMetadata")
    assert_includes strings_in(profile), 'm\xFE'
  end

  def test_the_summary_prints_no_control_character
    File.write(path("a.rb"),
               "Class.new { def go = (i = 0; i += 1 while i < 9_000_000) }" \
               '.set_temporary_name("x\e[2J\n").new.go')
    summary = succeeded(run_ruby("-rvernier_rs/autorun", "a.rb")).err

    assert_includes summary, 'x\u{1b}[2J\n#go'
  end
end
