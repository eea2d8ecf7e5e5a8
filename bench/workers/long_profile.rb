# frozen_string_literal: true

# Writes a profile of that many samples, by repeating five seconds of real work, and prints its
# path. The path may be a page's.

require "json"
require "stringio"
require "vernier_rs"
require "zlib"
require_relative "../support/work"

count = Integer(ARGV.first)
work = Bench::Work
result = VernierRs.profile { work.repeat_for(5) { work.nested(70) { work.libraries } } }
document = JSON.parse(result.to_firefox)
rounds = count.fdiv(result.total_samples)
length = result.elapsed_seconds * 1000

document.dig("threads", 0).values_at("samples", "markers").each do |table|
  rows = table["length"] = (table["length"] * rounds).round
  table.select { |_, column| column.is_a?(Array) }.each do |name, column|
    delay = lambda do |value, round|
      value && name.match?(/time/i) ? (value + (round * length)).round(6) : value
    end
    repeated = (0..rounds).flat_map { |round| column.map { |value| delay.call(value, round) } }
    table[name] = repeated.first(rows)
  end
end
document["meta"]["vernierRs"]["duration"] = (rounds.ceil * length * 1e6).round

text = JSON.generate(document)
if ARGV.last.end_with?(".html")
  VernierRs::Result.load(StringIO.new(text)).write(out: ARGV.last)
else
  Zlib::GzipWriter.open(ARGV.last, 2) { |file| file.write(text) }
end
puts JSON.generate(ARGV.last)
