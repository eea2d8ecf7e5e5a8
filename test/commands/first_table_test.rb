# frozen_string_literal: true

require "test_helper"

# The overview's first table leads to the user's code.
class FirstTableTest < ProfilerTest
  PARSE = "Parser#parse@gem:parser-1.0:lib/parser.rb:5"
  OUTSIDE = "(outside the application's code)"

  def executable(gem)
    "<main>@bin/tool:9;Kernel#load;<top (required)>@gem:#{gem}-1.0:exe/tool:3;" \
      "Tool#run@gem:#{gem}-1.0:lib/tool.rb:4"
  end

  def report(threads) = view_json(VernierRs::Result.load(path(sketch("p.json", threads))))

  def lines(threads) = report(threads)["application"].map { _1.values_at("name", "self") }

  def test_a_gem_that_is_the_program_is_the_application
    assert_equal [["Tool#run", 0.9]], lines("main" => [["#{executable("tool")};#{PARSE}", 900]])
  end

  def test_also_under_bundle_exec_and_a_script_that_has_the_gems_name
    bundle = "<main>@/usr/bin/bundle:9;Kernel#load;<top (required)>@gem:bundler-2.5:exe/bundle:3"
    run = "Kernel#load;<top (required)>@/usr/bin/tool:2;Tool#run@gem:tool-1.0:lib/tool.rb:4"

    assert_equal [["Tool#run", 0.9]], lines("main" => [["#{bundle};#{run};#{PARSE}", 900]])
  end

  def test_a_gem_that_runs_the_users_code_is_not_the_application
    { "rspec-core" => 50, "unheard-of" => 300 }.each do |gem, weight|
      samples = [[executable(gem), 600], ["#{executable(gem)};App#go@app.rb:2;#{PARSE}", weight]]

      assert_equal [["App#go", weight / 1000.0], [OUTSIDE, 0.6]], lines("main" => samples)
    end
  end

  def test_a_test_run_is_not_the_loading_of_its_executable
    assert_nil report("main" => [["#{executable("rspec-core")};App#go@app.rb:2", 900]])["requires"]
  end

  def test_a_launcher_is_no_line_of_the_application
    %w[-e /usr/bin/start bin/rails].each do |file|
      samples = [["<main>@#{file}:1;#{PARSE}", 600], ["<main>@#{file}:1;App#go@app.rb:2", 300]]

      assert_equal [["App#go", 0.3], [OUTSIDE, 0.6]], lines("main" => samples)
    end
  end

  def test_the_users_own_script_in_bin_is_the_application
    assert_equal [["<main>", 0.6]], lines("main" => [["<main>@bin/import:1;#{PARSE}", 600]])
  end

  def test_a_main_that_joins_threads_comes_after_their_work
    work = "App#go@app.rb:2;#{PARSE}"
    threads = { "main" => [["<main>@app.rb:9;Thread#join", 900, :blocked]],
                "worker" => [[work, 600], ["#{work};IO#read", 300, :blocked]] }

    assert_equal [["App#go", 0.9], ["(waiting for other threads)", 0.9]], lines(threads)
    assert_equal([2, 9], report(threads)["wait_sites"].map { _1["line"] })
  end

  def test_a_librarys_wait_is_not_its_launchers
    waits = report("main" => [["<main>@-e:1;#{PARSE};IO#read", 900, :blocked]])["wait_sites"]

    assert_equal(["gem:parser-1.0:lib/parser.rb"], waits.map { _1["file"] })
  end

  def test_the_page_has_the_same_order
    run = executable("rspec-core")
    sketch("p.json", { "main" => [[run, 600], ["#{run};App#go@app.rb:2;#{PARSE}", 300]] })
    names = opening("p.json",
                    "return page.locator('#table-application tbody .name').allInnerTexts()")

    assert_equal ["App#go app.rb:2", OUTSIDE], names.map(&:strip)
  end
end
