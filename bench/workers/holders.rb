# frozen_string_literal: true

# Prints a heap snapshot's pause and duration, ObjectSpace.dump_all's duration, all in seconds, and
# the most bytes that the snapshot's child had of its own for each object.

require "json"
require "objspace"
require "tempfile"
require "vernier_rs"
require_relative "../support/work"

work = Bench::Work

# Five objects, with a reference to a neighbour and one to a far one.
class Order
  def initialize(number, others)
    @name = "order #{number}"
    @lines = ["item #{number}", others.last]
    @details = { number:, related: others.sample }
  end
end

ORDERS = Array.new(Integer(ARGV.first) / 5).then do |slots|
  slots.each_index.with_object([]) { |number, orders| orders << Order.new(number, orders) }
end
GC.start

children_of = lambda do |pid|
  Dir["/proc/[0-9]*/stat"].filter_map do |file|
    file[/\d+/].to_i if File.read(file).rpartition(")").last.split[1].to_i == pid
  rescue SystemCallError
    nil
  end
end

duration = nil
pause = work.longest_pause { duration = work.timed { VernierRs.heap_snapshot } }
dump = Tempfile.create { |output| work.timed { ObjectSpace.dump_all(output:) } }

taker = Thread.new { VernierRs.heap_snapshot }
child = nil
child = children_of.call(Process.pid).flat_map(&children_of).first until child
own = []
begin
  loop { own << File.read("/proc/#{child}/smaps_rollup")[/Private_Dirty: +(\d+)/, 1].to_i }
rescue SystemCallError
  taker.join
end
puts JSON.generate([pause, duration, dump, own.max * 1024.0 / GC.stat(:heap_live_slots)])
