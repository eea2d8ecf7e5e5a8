# frozen_string_literal: true

# ruby soak/run.rb SECONDS [SEED]
#
# Runs rounds of hazards under the profiler, each in a process of its own, and fails at the first
# that crashes, hangs or finds a wrong profile. A round's seed decides what it does, though not how
# its threads interleave. Meanwhile this process attaches to it again and again.

require "rbconfig"
require "tmpdir"
require "vernier_rs"
require_relative "attacher"

ROUND_SECONDS = 4
TIMEOUT = 120
LISTENS = VernierRs.capabilities[:listen]
# Odd seeds take these in turn.
JITS = %i[YJIT ZJIT].select { RubyVM.const_defined?(_1) }.map { "--#{_1.downcase}" }.freeze

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def start_round(seed)
  flags = seed.odd? ? JITS.rotate(seed / 2).first(1) : []
  flags << "-rvernier_rs/listen" if LISTENS
  env = seed % 5 == 4 ? { "RUBY_MN_THREADS" => "1" } : {}
  arguments = ["-I#{__dir__}/../lib", "#{__dir__}/round.rb", ROUND_SECONDS.to_s, seed.to_s]
  spawn(env, RbConfig.ruby, *flags, *arguments, pgroup: true)
end

def run_round(seed)
  pid = start_round(seed)
  status = Attacher.new(pid, seed).during { Process.detach(pid).join(TIMEOUT)&.value }
  return if status&.success?

  Process.kill(:KILL, -pid) unless status
  abort "soak: the round with seed #{seed} #{status ? "failed: #{status}" : "hung"}. " \
        "Repeat it with SEED=#{seed}."
end

deadline = now + Float(ARGV.fetch(0))
first = Integer(ARGV.fetch(1) { Random.rand(1_000_000) })
puts "soak: Ruby #{RUBY_VERSION}, from seed #{first}"
last = Dir.mktmpdir do |folder|
  ENV["VERNIER_SOCKET_DIR"] = folder
  (first..).find { |seed| run_round(seed) || now > deadline }
end
abort "soak: no client got an answer" if LISTENS && Attacher.answers.zero?
puts "soak: #{last - first + 1} rounds and #{Attacher.answers} attachments, " \
     "with no crash, hang or wrong profile"
