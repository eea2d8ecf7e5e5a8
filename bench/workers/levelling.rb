# frozen_string_literal: true

# ruby levelling.rb MINUTES: keeps two forks of Redmine under a light load, one of them with the
# recommended set-up and a flush every second. Prints each one's highest RSS in each minute.

require "tmpdir"
require_relative "../support/redmine_server"

Bench::RedmineServer.prepare
Dir.mktmpdir do |output_dir|
  settings = { **Bench::RedmineServer::RECOMMENDED, output_dir:, flush_interval: 1 }
  servers = [nil, settings].map { Bench::RedmineServer.new(_1) }
  minutes = Array.new(Integer(ARGV.first)) do
    ends_at = Work.now + 60
    sizes = []
    while Work.now < ends_at
      sizes << servers.map { |server| sleep(server.load(1)) && server.usage.last }
    end
    sizes.transpose.map(&:max)
  end
  servers.each(&:stop)
  puts JSON.generate(minutes.transpose)
end
