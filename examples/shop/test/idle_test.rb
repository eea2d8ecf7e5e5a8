# frozen_string_literal: true

require "etc"
require_relative "shop_test"

# A server that spins would spoil every figure that is measured on it.
class IdleTest < ShopTest
  def test_an_idle_puma_uses_no_cpu
    with_puma do
      # A client that is slow to send its request wakes Puma's reactor.
      TCPSocket.open("127.0.0.1", @port) do
        get("/status")
        sleep 0.2
      end
      before = cpu_seconds
      sleep 2

      assert_operator before, :>, 0
      assert_operator cpu_seconds - before, :<, 0.2
    end
  end
  remove_method :test_an_idle_puma_uses_no_cpu unless File.directory?("/proc/self")

  def test_idle_servers_are_reported_as_idle_with_where_they_are_parked
    env = { "PROFILES" => path("profiles"), "WEB_CONCURRENCY" => "2" }
    with_puma(env) { get("/status") && get("/archive") && sleep(4) }
    with_sidekiq(env) { sleep(4) }
    report = view(*Dir.glob("profiles/*", base: @folder), "--waits", "--top", "50")
    # Starting and stopping have waits of their own.
    busy = report.fetch("wait_sites").select { _1["waited"] > 3 && _1["role"] == "waiter" }
    places = report.fetch("parked").map { _1["name"] }.join("\n")

    assert_empty busy.map { _1["name"] }.grep_v(/stop|shutdown|on a thread|require/)
    %w[ThreadPool#spawn_thread Server#handle_servers Cluster#run CLI#launch].each do |place|
      assert_includes places, place
    end
  end

  private

  # Of the server's whole process group.
  def cpu_seconds
    ticks = Dir["/proc/[0-9]*/stat"].sum do |file|
      group, user, system = File.binread(file).rpartition(")").last.split.values_at(2, 11, 12)
      group.to_i == @server.pid ? user.to_i + system.to_i : 0
    rescue SystemCallError
      0
    end
    ticks.fdiv(Etc.sysconf(Etc::SC_CLK_TCK))
  end
end
