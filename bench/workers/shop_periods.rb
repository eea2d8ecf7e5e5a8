# frozen_string_literal: true

# Writes some periods of the shop under load into a folder, and prints their paths. A period's
# 1,050 requests make about 1 MB, gzipped.

require "json"
require File.expand_path("config/environment")

PATHS = %w[/products /products/1 /orders /search?q=a].freeze

folder, count = ARGV
client = Rack::MockRequest.new(Rails.application)
serve = lambda do
  paths = -> { 350.times { client.get(PATHS.sample, "HTTP_HOST" => "127.0.0.1") } }
  Array.new(3) { Thread.new(&paths) }.each(&:join)
end
serve.call
files = Array.new(Integer(count)) do |index|
  out = "#{folder}/#{index}.json"
  VernierRs.profile(interval: 2000, hooks: :rails, out:) { serve.call }
  out
end
puts JSON.generate(files)
