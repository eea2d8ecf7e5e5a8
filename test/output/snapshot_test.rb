# frozen_string_literal: true

require "test_helper"

# Each report of a fixed profile is exactly its file in test/snapshots/. After a deliberate change,
# run `UPDATE_SNAPSHOTS=1 bin/rake test:ruby TEST=test/output/snapshot_test.rb`, and read the diff.
class SnapshotTest < ProfilerTest
  SNAPSHOTS = "#{ROOT}/test/snapshots".freeze

  # Each command has two snapshots: NAME.txt, and with --json, NAME.json.
  COMMANDS = {
    "overview" => "view busy-server.json.gz",
    "overview-cpu" => "view v1-cpu.json",
    "overview-waits" => "view v1-waits.json",
    "overview-boot" => "view boot.json",
    "overview-retained" => "view v1-retained.json",
    "overview-heap" => "view v2-heap.json --top 6",
    "overview-merged" => "view before.json after.json",
    "overview-allocations" => "view busy-server.json.gz --allocations --top 5",
    "overview-empty" => "view before.json --focus nothing",
    "table-line" => "view v1-wall.json --by line",
    "table-label" => "view busy-server.json.gz --by label",
    "table-gem" => "view before.json --by gem",
    "table-require" => "view boot.json --by require",
    "table-class" => "view v1-retained.json --by class",
    "table-gvl" => "view busy-server.json.gz --state gvl --top 5",
    "table-idle" => "view busy-server.json.gz --state idle --top 5",
    "tree" => "view before.json --tree",
    "tree-inverted" => "view before.json --inverted",
    "tree-heap" => "view v2-heap.json --tree --threshold 5",
    "source" => "view before.json --source",
    "waits" => "view v1-waits.json --waits",
    "waits-labels" => "view busy-server.json.gz --waits",
    "requests" => "view busy-server.json.gz --requests --top 6",
    "requests-few" => "view v1-requests.json --requests",
    "requests-none" => "view v1-cpu.json --requests",
    "diff" => "diff before.json after.json",
    "diff-runs" => "diff before.json before.json --vs after.json after.json --by line --normalize",
    "diff-requests" => "diff busy-server.json.gz busy-server.json.gz --top 4",
    "diff-retained" => "diff vernier-0.4-heap.json v1-retained.json --top 4"
  }.freeze

  RACK = (1..5).map { "Rack::Layer#{_1}#call@gem:rack-3.1.0:lib/rack.rb:#{_1}" }.join(";").freeze
  SOURCE = <<~RUBY
    def sell
      total = prices.sum
      prices.sort
    end

    # The warehouse answers slowly.
    #
    #
    #
    def ask = socket.read
  RUBY

  def setup
    FileUtils.cp(Dir["#{ROOT}/test/fixtures/*.json{,.gz}"], folder)
    File.write(path("app.rb"), SOURCE)
    shop("before.json", sorting: 200, pid: 1)
    shop("after.json", sorting: 900, pid: 2)
    loading = "<main>@app.rb:1;Kernel#require;<top (required)>@gem:rack-3.1.0:lib/rack.rb:1"
    nested = "#{loading};Kernel#require;<top (required)>@gem:json-2.9.1:lib/json.rb:1"
    sketch("boot.json", { "main" => [[loading, 300], [nested, 600], ["<main>@app.rb:2", 100]] })
  end

  COMMANDS.each do |name, command|
    define_method("test_#{name.tr("-", "_")}") do
      assert_snapshot "#{name}.txt", output_of(command)
      assert_snapshot "#{name}.json", one_row_a_line(output_of("#{command} --json"))
    end
  end

  def test_a_narrow_terminal
    reports = ["view busy-server.json.gz --top 3", "view before.json --source"]

    assert_snapshot "narrow.txt", reports.map { output_of(_1, "COLUMNS" => "50") }.join("\n")
  end

  def test_markdown
    output_of("convert before.json -o report.md")

    assert_snapshot "markdown.md", File.read(path("report.md"), encoding: "UTF-8")
  end

  private

  def shop(name, sorting:, pid:)
    sort = "#{RACK};Shop#sell@app.rb:3;Array#sort"
    work = [["#{RACK};Shop#sell@app.rb:2", 400], [sort, sorting], [sort, 100, :gc], [RACK, 5],
            ["#{RACK};Shop#ask@app.rb:10;IO#read", 250, :blocked]]
    sketch(name, { "main" => work, "pool" => [["Thread::Queue#pop", 900, :blocked]] }, pid:)
  end

  def output_of(command, env = {})
    succeeded(vernier_rs(*command.split, env: { "TZ" => "UTC0", **env })).out
  end

  def one_row_a_line(json) = json.gsub(/\n {6,}|\n {4}(?=[}\]])/, " ")

  def assert_snapshot(name, text)
    file = File.join(SNAPSHOTS, name)
    File.write(file, text) if ENV["UPDATE_SNAPSHOTS"] == "1"

    assert_equal File.read(file, encoding: "UTF-8"), text,
                 "#{name} changed. If you meant that, run this test with UPDATE_SNAPSHOTS=1"
  end
end
