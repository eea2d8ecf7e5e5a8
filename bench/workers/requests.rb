# frozen_string_literal: true

# Prints the seconds that a request's record costs while a profile runs, beyond its labels, and that
# `view --requests` takes for so many requests.

require "json"
require "tmpdir"
require "vernier_rs"
require_relative "../../test/support/work"

calls = 20_000
names = Array.new(calls) { "GET /#{_1 % 20}" }
added = []
periods = Array.new(Integer(ARGV.first) / calls) do
  VernierRs.profile(interval: 10_000) do
    with = Work.timed { names.each { VernierRs.request(_1, id: "a1") { nil } } }
    without = Work.timed { names.each { VernierRs.with_labels(request: _1) { nil } } }
    added << [with - without, with]
  end
end

Dir.mktmpdir do |folder|
  VernierRs::Result.merge(periods).write(out: "#{folder}/all.json.gz")
  command = [RbConfig.ruby, File.expand_path("../../exe/vernier-rs", __dir__), "view", "--requests"]
  view = Work.timed { system(*command, "#{folder}/all.json.gz", out: File::NULL, exception: true) }
  puts JSON.generate([*added.sort[added.size / 2].map { _1 / calls }, view])
end
