# frozen_string_literal: true

require "json"
require "rbconfig"

module Bench
  # A Markdown table whose figures come from worker processes, one profiler in each.
  class Table
    OURS = "vernier_rs"
    ROOT = File.expand_path("../..", __dir__)
    RUBY = [RbConfig.ruby, "-I", "#{ROOT}/lib"].freeze

    def print
      puts "\n#{title}\n\n"
      print_row(headings)
      print_row(headings.map { "---" })
      each_row { |cells| print_row(cells) }
    end

    private

    def print_row(cells)
      puts "| #{cells.join(" | ")} |"
      $stdout.flush
    end

    def ruby = RUBY

    # A Ruby that can load Debian's Redmine and its like. Inside bin/programs, any can.
    def with_programs = ENV.key?("REDMINE") ? [RbConfig.ruby] : ["#{ROOT}/bin/programs", "ruby"]

    # Ours, and those of +peers+ that can be required.
    def with_peers(*peers)
      [OURS, *peers.select { |peer| system(*ruby, "-r", peer, "-e", "", err: File::NULL) }]
    end

    def work(worker, *arguments, env: {})
      script = File.expand_path("../workers/#{worker}.rb", __dir__)
      output = IO.popen(env, [*ruby, script, *arguments.map(&:to_s)], &:read)
      unless Process.last_status.success?
        abort "the #{worker} worker failed with #{arguments.inspect}"
      end
      JSON.parse(output)
    end

    def passes = Integer(ENV.fetch("PASSES", 3))

    # Each profiler's results from the block, gathered in turns so that drift hits them all alike.
    def alternate(profilers)
      turns = Array.new(passes) { profilers.map { |profiler| [profiler, yield(profiler)] } }
      turns.flatten(1).group_by(&:first).transform_values { |results| results.map(&:last) }
    end

    def chosen(rows) = rows.select { |name, _| name.match?(ENV.fetch("ONLY", "")) }

    def median(values) = values.sort.values_at((values.size - 1) / 2, values.size / 2).sum / 2.0

    # The median and its standard error, which is taken from the quartiles so that a stall in one
    # run doesn't move it.
    def estimate(values)
      low, high = values.sort.values_at(values.size / 4, -1 - (values.size / 4))
      [median(values), 0.93 * (high - low) / Math.sqrt(values.size)]
    end

    def with_error(ratio, error) = format("%<ratio>.3f ± %<error>.3f", ratio:, error:)

    def verdict(target, met) = "#{target} #{met ? "met" : "MISSED"}"
  end
end
