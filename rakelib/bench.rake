# frozen_string_literal: true

desc "Measure truth and cost; TABLES=cost or ONLY=pipe narrows it"
task(bench: :compile) { ruby "bench/run.rb", *ENV.fetch("TABLES", "").split(",") }
