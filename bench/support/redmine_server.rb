# frozen_string_literal: true

require "json"
require_relative "../../test/support/clients"
require_relative "real_redmine"

module Bench
  # Redmine on Puma with YJIT, in a fork of this process. Two processes that boot apart differ by
  # several percent, and two forks by much less.
  class RedmineServer
    THREADS = 3
    # What docs/production.md sets, beside a folder.
    RECOMMENDED = { hooks: :rails, slower_than: 0.5, memory: true }.freeze
    RECORDER = ENV.fetch("RECORDER") { File.expand_path("../..", __dir__) }

    # Boots Redmine and warms it up, without the gem.
    def self.prepare
      app = RealRedmine.application
      client = Rack::MockRequest.new(app)
      require "puma"
      (RealRedmine::PAGES * 60).each { client.get(_1) }
      ActiveRecord::Base.connection_handler.clear_all_connections!
      GC.start
    end

    # +settings+ are the Railtie's. With none, the gem isn't loaded.
    def initialize(settings)
      @pipe = IO.popen("-", "r+") || serve(settings)
      @port = Integer(@pipe.gets || abort("Redmine didn't start"))
    end

    # Has a client for each thread ask for the pages, that many times over. Returns the seconds.
    def load(times) = ::Work.timed { Clients.run(@port, THREADS, RealRedmine::PAGES * times) }

    # Its CPU seconds so far, and its RSS in bytes.
    def usage = @pipe.puts || JSON.parse(@pipe.gets)

    def stop
      @pipe.puts("stop")
      @pipe.close
      abort "Redmine failed: #{Process.last_status}" unless Process.last_status.success?
    end

    private

    def serve(settings)
      app = settings ? recorded(settings) : Rails.application
      server = Puma::Server.new(app, nil, min_threads: THREADS, max_threads: THREADS)
      $stdout.sync = true
      puts server.add_tcp_listener("127.0.0.1", 0).addr[1]
      server.run
      while $stdin.gets == "\n"
        rss = Integer(File.read("/proc/self/status")[/VmRSS:\s*(\d+)/, 1]) * 1024
        puts JSON.generate([Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID), rss])
      end
      exit!(0)
    end

    # What the Railtie's initializer does.
    def recorded(settings)
      $LOAD_PATH.unshift("#{RECORDER}/lib")
      require "vernier_rs/rails"
      setup = VernierRs.const_get(:Setup)
      VernierRs.const_get(:Helpers).install
      made = setup.new(setup::Settings.new(**settings), root: Rails.root, logger: Rails.logger)
      setup::Outermost.new(Rails.application, made)
    end
  end
end
