# frozen_string_literal: true

# Prints the seconds that the middleware adds to one call of an application that does nothing.

require "json"
require_relative "../../test/support/work"

profiler, query = ARGV
require profiler
require "rack" if profiler == "vernier"

response = [204, {}, []]
app = ->(_env) { response }
wrapped = (profiler == "vernier" ? Vernier : VernierRs)::Middleware.new(app)

calls = 20_000
added = Array.new(11) do
  times = [wrapped, app].map do |callee|
    Work.timed { calls.times { callee.call({ "QUERY_STRING" => query }) } }
  end
  times.reduce(:-)
end
puts JSON.generate(added.sort[5] / calls)
