# frozen_string_literal: true

bind "tcp://127.0.0.1:#{ENV.fetch("PORT", 3000)}"
workers Integer(ENV.fetch("WEB_CONCURRENCY", 2))
threads 3, 3
preload_app!
silence_single_worker_warning
