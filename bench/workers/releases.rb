# frozen_string_literal: true

# ruby releases.rb TRIALS: deploys Redmine under load three times for each trial. The second deploy
# changes nothing, and the third slows one route by a fifth. Prints each diff's findings.

require "tmpdir"
require_relative "../support/redmine_server"

COMMAND = [RbConfig.ruby, File.expand_path("../../exe/vernier-rs", __dir__)].freeze

Bench::RedmineServer.prepare
# The plant is a file of the application's. It computes for a fifth of the action's CPU time.
IssuesController.class_eval(<<~RUBY, Rails.root.join("app/controllers/planted.rb").to_s, 1) # rubocop:disable Style/EvalWithLocation
  def dispatch(action, *)
    began = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    super.tap { planted(began) if action == "show" && ENV["PLANTED"] }
  end

  def planted(began)
    clock = Process::CLOCK_THREAD_CPUTIME_ID
    deadline = began + (1.2 * (Process.clock_gettime(clock) - began))
    1000.times { _1 * _1 } while Process.clock_gettime(clock) < deadline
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
