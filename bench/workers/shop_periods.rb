# frozen_string_literal: true

# Writes some periods of the shop under load into a folder, and prints their paths. A short period
# at a short interval has as many samples as production's 30 s at 10 ms.

require "json"
require_relative "../../test/support/work"
require File.expand_path("config/environment")

PATHS = %w[/products /products/1 /orders /search?q=a].freeze

folder, count = ARGV
client = Rack::MockRequest.new(Rails.application)
serve = lambda do |seconds|
  paths = -> { Work.repeat_for(seconds) { client.get(PATHS.sample, "HTTP_HOST" => "127.0.0.1") } }
  Array.new(3) { Thread.new(&paths) }.each(&:join)
end

serve.call(2)
files = Array.new(Integer(count)) do |index|
  out = "#{folder}/#{index}.json"
  VernierRs.profile(interval: 2000, hooks: :rails, out:) { serve.call(6) }
  out
end
puts JSON.generate(files)
