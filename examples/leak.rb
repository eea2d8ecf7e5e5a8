# frozen_string_literal: true

# A service with a leak, and the profile that finds it. docs/memory.md walks through the output.

require "vernier_rs"

Receipt = Struct.new(:number, :text)

# Remembers every receipt, in case it is asked for again. It never is.
class Till
  def initialize
    @receipts = {}
  end

  def sell(number)
    lines = Array.new(10) { |line| "item #{line}" }
    @receipts[number] = Receipt.new(number, lines.join("\n"))
  end
end

till = Till.new
result = VernierRs.trace_retained(sample_rate: 0.1) { 100_000.times { |number| till.sell(number) } }

puts "By class:"
result.by_class.first(2).each do |name, total|
  puts format("  %-8s %7d objects %5.1f MB", name, total[:objects], total[:bytes] / 1e6)
end

puts "By line:"
lines = result.main_thread[:sites].group_by do |index, _|
  result.stack(index).frames.find { |frame| frame.filename.end_with?("leak.rb") }&.line
end
lines.sort_by { |line, _| line.to_i }.each do |line, sites|
  allocated, freed = %i[allocated freed].map { |count| sites.sum { |_, site| site[count] } }
  next if allocated < 10_000

  surviving = 100 - (100.0 * freed / allocated)
  puts format("  leak.rb:%d %8d allocated %4.0f%% survive", line, allocated, surviving)
end
