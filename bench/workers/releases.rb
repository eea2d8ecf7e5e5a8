# frozen_string_literal: true

# ruby releases.rb TRIALS: deploys Redmine under load three times for each trial. The second deploy
# changes nothing, and the third slows one route by a fifth. Prints each diff's findings.

require "tmpdir"
require_relative "../support/redmine_server"

COMMAND = [RbConfig.ruby, File.expand_path("../../exe/vernier-rs", __dir__)].freeze

Bench::RedmineServer.prepare
# The plant is a file of the application's. It adds a fifth to each request's CPU time.
Rails.application.instance_eval(<<~RUBY, Rails.root.join("app/planted.rb").to_s, 1) # rubocop:disable Style/EvalWithLocation
  def call(env)
    clock = Process::CLOCK_THREAD_CPUTIME_ID
    began = Process.clock_gettime(clock)
    response = super
    return response unless ENV["PLANTED"] && env["PATH_INFO"].start_with?("/issues/")

    deadline = began + (1.2 * (Process.clock_gettime(clock) - began))
    1000.times { _1 * _1 } while Process.clock_gettime(clock) < deadline
    response
  end
RUBY

def deploy(folder, release)
  settings = { **Bench::RedmineServer::RECOMMENDED, output_dir: folder, flush_interval: 2,
                                                    release: }
  server = Bench::RedmineServer.new(settings)
  spent = 0
  spent += server.load(2) while spent < Float(ENV.fetch("SECONDS_EACH", 12))
  server.stop
end

def findings(folder)
  JSON.parse(IO.popen([*COMMAND, "diff", folder, "--json"],
                      &:read))["findings"]
end

trials = Array.new(Integer(ARGV.first)) do
  Dir.mktmpdir do |folder|
    %w[first same].each { deploy(folder, _1) }
    unchanged = findings(folder)
    ENV["PLANTED"] = "1"
    deploy(folder, "slower")
    ENV.delete("PLANTED")
    [unchanged, findings(folder)]
  end
end
puts JSON.generate(trials)
