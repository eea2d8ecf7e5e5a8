# frozen_string_literal: true

# ruby remedy.rb NAME OPTIONS: runs a case of bench/remedies/, and prints its cost. OPTIONS are a
# Trial's, as JSON.

require "json"
require_relative "../support/remedy"
require_relative "../support/trial"
$LOAD_PATH.unshift("#{Bench::Trial::RECORDER}/lib")
require "vernier_rs"

name, options = ARGV.shift(2)
answer = $stdout.dup
$stdout.reopen($stderr)
Bench::Remedy.load_all
trial = Bench::Trial.new(**JSON.parse(options, symbolize_names: true))
Bench::Remedy.all.find { _1.name == name }.program.call(trial)
answer.puts JSON.generate(trial.cost)
