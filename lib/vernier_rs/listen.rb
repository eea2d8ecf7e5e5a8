# frozen_string_literal: true

# Lets `vernier-rs ps`, `dump`, `top`, `record` and `heap` reach this process and those that it
# forks: `ruby -r vernier_rs/listen app.rb`.
require_relative "listener"

VernierRs.const_get(:Listener).start
