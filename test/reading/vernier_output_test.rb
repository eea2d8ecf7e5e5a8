# frozen_string_literal: true

require "test_helper"

# ParsedProfile, and the classes in Output.
class VernierOutputTest < ProfilerTest
  def parsed
    File.write(path("shop.rb"), "sell\nsell <b>\n")
    stack = "sell@#{path("shop.rb")}"
    sketch("p.json", { "main" => [["#{stack}:1;#{stack}:1", 6],
                                  ["#{stack}:2;Kernel#sleep", 3, :blocked],
                                  ["lost@gone.rb:7", 1]],
                       "other" => [["busy", 50]] })
    VernierRs::ParsedProfile.read_file(path("p.json"))
  end

  def test_top_ranks_the_main_threads_weights
    assert_equal <<~TEXT.chomp, VernierRs::Output::Top.new(parsed, 2).output
      +---------+------+--------------+
      | Samples | %    | name         |
      +---------+------+--------------+
      | 6       | 60.0 | sell         |
      | 3       | 30.0 | Kernel#sleep |
      +---------+------+--------------+
    TEXT
  end

  def test_a_file_listing_counts_recursion_once_and_survives_a_missing_file
    listing = VernierRs::Output::FileListing.new(VernierRs::ParsedProfile.new(parsed.data))

    assert_includes listing.output,
                    " 60.0% |  60.0% |    1  sell\n 30.0% |   0.0% |    2  sell <b>\n"
    assert_includes listing.output, " 10.0% |  10.0% |    7  (source not found)\n"
    assert_includes listing.output(template: "html"), "sell &lt;b&gt;"
  end

  def test_a_parsed_profile_has_the_files_own_tables
    thread = parsed.main_thread

    assert_equal [[6, 3, 1, 0], 5], [thread.weights, thread.stack_table.stack_count]
    assert_equal %w[Kernel#sleep sell],
                 thread.stack_table.stack(thread.samples[1]).frames.map(&:label)
  end

  def test_another_format_is_converted
    File.write(path("stacks"), "a;b 4\n")

    assert_equal [4], VernierRs::ParsedProfile.read_file(path("stacks")).main_thread.weights
  end
end
