# frozen_string_literal: true

# The set-up of docs/production.md. It serves Puma and Sidekiq alike.
if (folder = ENV.fetch("PROFILES", nil))
  time = VernierRs::Collector.new(:wall, interval: 10_000)
  VernierRs::Flusher.new(time, pattern: "#{folder}/%{pid}-%{isotime}.json.gz", keep: 120,
                               logger: Rails.logger).start
end
