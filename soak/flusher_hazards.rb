# frozen_string_literal: true

require "socket"

# Flushers and windows that come and go beside the program's threads. A part of Hazards.
module FlusherHazards
  ALL = %i[hide_own_threads outlast_hung_server].freeze
  SILENT = Class.new { def warn(_line) = nil }.new

  private

  def hide_own_threads
    collector = VernierRs::Collector.new(:wall, interval: pick(*@intervals), window: 0.04)
    VernierRs::Flusher.new(collector, interval: 0.01, on_flush: proc {}, logger: SILENT).run do
      sleep 0.025
      others = Thread.list + ThreadGroup::Default.list
      shown = others.filter_map(&:name).grep(/\Avernier_rs (clock|flusher|sink|window)/)
      raise "the program can see #{shown}" if shown.any?
    end
  end

  # The kernel accepts the connection, and nothing answers.
  def outlast_hung_server
    TCPServer.open("127.0.0.1", 0) do |server|
      on_flush = VernierRs::Pyroscope.new(url: "http://127.0.0.1:#{server.addr[1]}", app: "soak")
      collector = VernierRs::Collector.new(:wall, interval: pick(*@intervals))
      VernierRs::Flusher.new(collector, on_flush:, logger: SILENT).run { spin(0.002) }
    end
  end
end
