# frozen_string_literal: true

require_relative "../../test/support/clients"
require_relative "../../test/support/upstream"
require_relative "real_redmine"

module Bench
  # Redmine on Puma, under clients. A trial's cost is the sum of the clients' waits.
  class LoadedPuma
    PAGE = "/projects/shop"
    CHART = "/projects/shop/issues/gantt"
    # A page that computes little, for the cases about waits.
    LIGHT_PAGE = "/robots.txt"

    # Warms Redmine up. The block then runs before each action.
    def initialize(trial, page = LIGHT_PAGE, yjit: false, &planted)
      @trial = trial
      @page = page
      @app = RealRedmine.boot(yjit:)
      require "puma"
      RealRedmine.browse(yjit ? 100 : 2, [page])
      ApplicationController.before_action { planted.call } if planted
    end

    # The number that a pattern's group finds in the advice, once the remedy is applied.
    def advised(pattern, before)
      @trial.remedy ? Integer(@trial.remedy[:advice][pattern, 1]) : before
    end

    def serve(threads:, clients:, requests: 40, processes: 1, pool: 16)
      ActiveRecord::Base.establish_connection(
        ActiveRecord::Base.connection_db_config.configuration_hash.merge(pool:)
      )
      listener = TCPServer.new("127.0.0.1", 0)
      workers = Array.new(processes - 1) { fork { start(listener, threads).thread.join } }
      server = start(listener, threads)
      load(listener.addr[1], clients, requests)
    ensure
      workers&.each { Process.kill(:KILL, _1) && Process.wait(_1) }
      server&.halt
    end

    private

    def start(listener, threads)
      server = Puma::Server.new(@app, nil, min_threads: threads, max_threads: threads)
      server.binder.inherit_tcp_listener("127.0.0.1", listener.addr[1], listener)
      server.tap(&:run)
    end

    def load(port, clients, requests)
      Clients.run(port, clients, [@page] * clients)
      times = nil
      @trial.measure(hooks: :rails) { times = Clients.run(port, clients, [@page] * requests) }
      warn "clients' p99#{" with the remedy" if @trial.remedy}: #{Clients.p99(times).round(3)} s"
      @trial.cost = times.sum
    end
  end
end
