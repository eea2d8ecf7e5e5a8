# frozen_string_literal: true

module VernierRs
  # The collectors of time that have been started, for markers that belong to no hook.
  module Running
    @started = ObjectSpace::WeakMap.new

    def self.add(collector) = @started[collector] = true

    def self.of_time = @started.keys.select { _1.state == :running }
  end
  private_constant :Running
end
