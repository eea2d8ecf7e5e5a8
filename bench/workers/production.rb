# frozen_string_literal: true

# ruby production.rb NAME...: forks Redmine once for each set-up, and loads the servers in shuffled
# turns. Prints each one's wall and CPU time as ratios to an unprofiled server's, the MB of RSS that
# it added, and the mean size of its periods' files.

require "tmpdir"
require_relative "../support/redmine_server"

recommended = Bench::RedmineServer::RECOMMENDED
set_ups = {
  "plain" => nil, "control" => nil, "time" => {}, "recommended" => recommended,
  "rates" => { **recommended.except(:memory), allocation_interval: 500, sample_rate: 0.002 }
}.slice("plain", *ARGV)
seconds = Float(ENV.fetch("SECONDS_EACH", 25))

Bench::RedmineServer.prepare
Dir.mktmpdir do |folder|
  servers = set_ups.to_h do |name, settings|
    [name, Bench::RedmineServer.new(settings&.merge(output_dir: "#{folder}/#{name}"))]
  end
  servers.values.map { |server| Thread.new { server.load(15) } }.each(&:join)

  # A flush may come in another server's turn, so CPU time is counted over all the turns.
  began = servers.transform_values { _1.usage.first }
  turns = servers.transform_values { [] }
  until turns["plain"].sum(&:first) > seconds
    servers.to_a.shuffle.each { |name, server| turns[name] << [server.load(2), server.usage.last] }
  end
  totals = servers.to_h do |name, server|
    sizes = turns[name].drop(turns[name].size / 2).map(&:last)
    [name, [turns[name].sum(&:first), server.usage.first - began[name], sizes.sum / sizes.size]]
  end

  wall, cpu, rss = totals.delete("plain")
  figures = totals.to_h do |name, (its_wall, its_cpu, its_rss)|
    files = Dir["#{folder}/#{name}/*.json.gz"].drop(1).map { File.size(_1) }
    file_size = files.sum / [files.size, 1].max
    [name, [its_wall / wall, its_cpu / cpu, (its_rss - rss) / 1e6, file_size]]
  end
  servers.each_value(&:stop)
  puts JSON.generate(figures)
end
