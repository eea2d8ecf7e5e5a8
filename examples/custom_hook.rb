# frozen_string_literal: true

# A hook of your own: a marker for each exception that is raised, and a counter of them. Try:
#
#   ruby -Ilib examples/custom_hook.rb exceptions.json.gz

require "vernier_rs"

# The collector makes one of these, and enables it for as long as it runs.
class ExceptionHook
  def initialize(collector)
    @collector = collector
    @times = []
    @tracer = TracePoint.new(:raise) { |point| mark(point.raised_exception) }
  end

  def enable = @tracer.enable

  def disable = @tracer.disable

  def firefox_marker_schema
    [{ name: "exception", display: %w[marker-chart marker-table], tableLabel: "{marker.data.class}",
       data: [{ key: "class", format: "string", searchable: true }] }]
  end

  def firefox_counters
    { name: "exceptions", category: "Exceptions", description: "Exceptions raised",
      samples: { time: @times.map { |time| time / 1e6 }, count: @times.map { 1 },
                 length: @times.size } }
  end

  private

  def mark(exception)
    @times << @collector.current_time
    data = { type: "exception", class: exception.class.name,
             cause: { stack: @collector.stack_table.current_stack } }
    phase = VernierRs::Marker::Phase::INSTANT
    @collector.add_marker(name: "raise", start: @times.last, finish: nil, phase:, data:)
  end
end

result = VernierRs.profile(hooks: ExceptionHook, out: ARGV.first) do
  %w[1 two 3 four].each do |word|
    Integer(word)
  rescue ArgumentError
    next
  end
end
marked = result.main_thread[:markers].count { |marker| marker[1] == "raise" }
puts "#{marked} exceptions were marked."
