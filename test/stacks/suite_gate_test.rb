# frozen_string_literal: true

require "test_helper"
require "support/suites"

# A suite with a database: its fixtures, and the recipe for CI in docs/regressions.md.
class SuiteGateTest < StackTest
  include Suites

  RECIPE = File.read("#{ROOT}/docs/regressions.md", encoding: "UTF-8")[/^```bash\n(.*?)^```/m, 1]
  HELPER = <<~RUBY.freeze
    require "#{Stacks::DRIVERS}"
    %w[logger active_record minitest/autorun vernier_rs/minitest ./shop].each { require _1 }
    ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
    ActiveRecord::Base.connection.create_table(:pots) { _1.string :name }
    class Pot < ActiveRecord::Base; end
    class PotTest < ActiveSupport::TestCase
      include ActiveRecord::TestFixtures
      self.fixture_paths = ["fixtures"]
      fixtures :pots
      test("lists") { assert_equal 3, Shop.names.size }
      test("draws") { assert Shop.draw }
      test("finds") { assert_same pots(:a), pots(:a) }
    end
  RUBY
  NAMES = "Pot.pluck(:name)"
  DRAW = "Array.new(50_000) { :leaf }"

  def test_fixtures_and_each_tests_queries_are_counted
    write_shop(".")
    succeeded(profile_suite("suite.rb", env:))
    report = suite_report

    assert_equal({ "load fixtures" => [1, 1], "fixture Pot" => [1, 1] }, factory_counts(report))
    assert_equal 1, report["slowest_tests"].find { _1["name"] == "PotTest#test_lists" }["queries"]
  end

  def test_the_recipe_passes_new_tests_and_names_the_line_of_more_queries_or_objects
    write_shop("base")
    write_shop("new", more: "class PotTest; test('is new') { assert sleep(1) }; end")

    assert_match(/\A\*\*Compared/, succeeded(run_recipe) && summary)
    write_shop("new", names: "Pot.ids.map { Pot.find(_1).name }",
                      draw: "Array.new(500_000) { Object.new }")

    assert_equal 1, run_recipe.status.exitstatus
    assert_match(/test_lists" .*makes 4 queries, up from 1.* `shop.rb:3`.*sends more of SELECT/m,
                 summary)
    assert_match(/test_draws" .*makes 5\d\d,\d+ allocations.* `shop.rb:6`/, summary)
  end

  private

  def env
    stack_flags("active_record", "sqlite3")
    suite_env(Frameworks.load_path("rails") + Stacks.load_path)
  end

  def write_shop(root, names: NAMES, draw: DRAW, more: "")
    write_files("#{root}/suite.rb" => HELPER + more,
                "#{root}/fixtures/pots.yml" => %w[a b c].map { "#{_1}: { name: #{_1} }\n" }.join,
                "#{root}/shop.rb" => <<~RUBY)
                  module Shop
                    def self.names
                      #{names}
                    end
                    def self.draw
                      #{draw}
                    end
                  end
                RUBY
  end

  def run_recipe
    programs = "#{ROOT}/exe:#{RbConfig::CONFIG["bindir"]}:#{ENV.fetch("PATH")}"
    script = RECIPE.sub("bin/rails test", "ruby suite.rb").gsub("bundle exec ", "")
    run_command("bash", "-ec", "cd new\n#{script}", env: env.merge("PATH" => programs))
  end

  def summary = File.read(path("new/summary.md"), encoding: "UTF-8").delete("\\")
end
