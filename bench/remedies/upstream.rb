# frozen_string_literal: true

require_relative "../support/loaded_puma"

Bench::Remedy.sick "Redmine, 4 calls in a row", rule: :slow_upstream, advice: /at once/ do |trial|
  Upstream.open do |port|
    call = proc { Upstream.get(port, 0.05) }
    server = Bench::LoadedPuma.new(trial) do
      trial.remedy ? Array.new(4) { Thread.new(&call) }.each(&:join) : 4.times(&call)
    end
    server.serve(threads: 3, clients: 1, requests: 10)
  end
end

Bench::Remedy.sick "Redmine, a slow call", rule: :slow_upstream, advice: /Cache/ do |trial|
  Upstream.open do |port|
    server = Bench::LoadedPuma.new(trial) do
      Rails.cache.fetch("rates", force: !trial.remedy) { Upstream.get(port, 0.2) }
    end
    Rails.cache = ActiveSupport::Cache::MemoryStore.new
    server.serve(threads: 3, clients: 1, requests: 10)
  end
end
