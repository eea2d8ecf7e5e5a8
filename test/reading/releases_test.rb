# frozen_string_literal: true

require "test_helper"

# A folder with the files of several deploys.
class ReleasesTest < ProfilerTest
  NEW = "b2c3d4e5f6#{"0" * 30}".freeze

  def test_a_release_is_from_the_option_a_variable_or_the_revision_file
    script = "[nil, 7].each { |release| p VernierRs.profile(release:) {}.meta[:release] }"
    releases = ->(env = {}) { succeeded(run_script(script, env:)).out.split }

    assert_equal ["nil", '"7"'], releases.call
    File.write(path("REVISION"), "\uFEFFa1b2c3\r\n")

    assert_equal '"a1b2c3"', releases.call.first
    assert_equal '"v12"', releases.call("KAMAL_VERSION" => "v12", "VERNIER_RELEASE" => " ").first
  end

  def test_run_takes_a_release
    succeeded(vernier_rs(*%W[run --quiet --release v3 -o p.json -- #{RbConfig.ruby} -e 1]))

    assert_equal "v3", VernierRs::Result.load(path("p.json")).meta[:release]
  end

  def test_a_view_lists_the_releases_keeps_their_routes_apart_and_has_one_row_a_line
    deploy("a1", objects: 100)
    deploy(NEW, objects: 100)
    report = json("view", "profiles", "--requests")

    assert_equal ["a1", NEW], report.dig("summary", "releases").map { _1["name"] }
    assert_equal ["[a1] page", "[b2c3d4e5f6] page"], report["routes"].map { _1["name"] }.sort
    rows = json("view", "profiles", "--by", "line", "--state", "blocked")["hottest"]

    assert_equal 1, rows.count { _1["name"] == "Object#page" }
    routes = json("view", "profiles", "--requests", "--release", "b2")["routes"]

    assert_equal ["page"], routes.map { _1["name"] }
    assert_match(/no release is "z"; there are a1 from /,
                 vernier_rs("view", "profiles", "--release", "z").err)
  end

  def test_a_diff_of_a_folder_names_the_route_the_count_and_the_line_after_the_warm_up
    deploy("a0", objects: 50_000)
    deploy("a1", objects: 2000)
    between = Time.now
    deploy(NEW, objects: 8000, seconds: 0.03)

    [[], ["--from", "+0s"]].each do |flags|
      finding = json("diff", "profiles", *flags)["findings"].first

      assert_match(/one request of page .*makes 8,0\d\d allocations, up from 2,0\d\d/,
                   finding["message"])
      assert_equal ["regression", "app.rb", 3], finding.values_at("rule", "file", "line")
    end
    FileUtils.rm(Dir[path("profiles/a0-*")])

    assert_equal "regression",
                 json("diff", "profiles", "--at", between.strftime("%FT%T.%N%:z")).dig("findings",
                                                                                       0, "rule")
  end

  def test_a_period_without_requests_hides_no_regression
    deploy("a1", objects: 2000)
    deploy("a2", objects: 8000)
    VernierRs.profile(out: path("profiles/idle.json.gz"), release: "a2") { sleep 0.1 }

    assert_match(/page .*makes 8,0/, json("diff", "profiles").dig("findings", 0, "message"))
  end

  def test_a_route_that_gains_a_line_is_found_although_the_machine_became_faster
    File.write(path("app.rb"), "def work(time) = sleep(time)\ndef added = sleep(0.03)\n")
    { "a" => "0.1", "b" => "0.07" }.each do |side, time|
      succeeded(run_script(<<~RUBY, "-r./app"))
        VernierRs.profile(out: "#{side}.json") do
          %w[one two three].map do |name|
            Thread.new { 10.times { VernierRs.request(name) { work(#{time}) && #{side == "b"} && name == "two" && added } } }
          end.each(&:join)
        end
      RUBY
    end
    findings = json("diff", "a.json", "b.json")["findings"]

    assert_equal [["app.rb", 2]], findings.map { _1.values_at("file", "line") }
    assert_match(/request of two takes/, findings.first["message"])
  end

  def test_the_gate_fails_on_a_count_and_writes_a_summary
    deploy("a1", objects: 2000, seconds: 0.05)
    deploy("a2", objects: 4000)
    outcome = vernier_rs("diff", "profiles", "--fail-above", "50", "-o", "summary.md")

    assert_equal 1, outcome.status.exitstatus
    assert_match(/one request of page makes 4,0\d\d allocations, up from 2,0\d\d/, outcome.err)
    assert_match(/\A\*\*Failed:.*Regression.*page/m,
                 File.read(path("summary.md"), encoding: "UTF-8"))
  end

  def test_a_folder_with_one_release_says_what_a_diff_needs
    deploy("a1", objects: 1)

    assert_match(/doesn't have two releases: give --at/, vernier_rs("diff", "profiles").err)
  end

  private

  def json(*arguments) = JSON.parse(succeeded(vernier_rs(*arguments, "--json")).out)

  # Four periods, from a folder of the release's own. The first is a warm-up, with far more objects.
  def deploy(release, objects:, seconds: 0.005)
    FileUtils.mkdir_p([path("profiles"), path(release)])
    File.write(path("#{release}/REVISION"), release)
    File.write(path("#{release}/app.rb"), <<~RUBY)
      def page(objects)
        objects.times { Object.new }
        sleep #{seconds}
      end
    RUBY
    succeeded(run_script(<<~RUBY, "-C", release))
      require "./app"
      [100_000, *[#{objects}] * 3].each_with_index do |objects, period|
        VernierRs.profile(out: "../profiles/#{release}-\#{period}.json.gz") do
          5.times { VernierRs.request("page") { page(objects) } }
        end
      end
    RUBY
  end
end
