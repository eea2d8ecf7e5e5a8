# frozen_string_literal: true

require "timeout"
require "vernier_rs"
require_relative "../test/support/work"
require_relative "flusher_hazards"
require_relative "folder_hazards"
require_relative "heap_hazards"
require_relative "intervals"
require_relative "malloc_hazards"
require_relative "sleep_hazards"
require_relative "wait_hazards"

# Things that programs do and profilers break on.
class Hazards
  include FlusherHazards
  include FolderHazards
  include HeapHazards
  include MallocHazards
  include SleepHazards
  include WaitHazards
  include Work

  CAPABILITIES = VernierRs.capabilities.freeze

  ANYWHERE = %i[escape_blocks collect evaluate switch_fibers overflow recurse hand_over retrap
                profile abandon fail_to_exec pause track_heap label compute_without_gvl
                flush snapshot_heap sleep_with_gvl].freeze
  WITHOUT_MN_THREADS = (%i[churn interrupt read_with_timeout prune_together] +
                        FlusherHazards::ALL).freeze
  SIGNALLING = %i[signal spawn_programs fork_child replace_child].freeze

  # Before 4.0, Ruby hangs if two threads wait for Ractors at once.
  ONE_TAKER = Mutex.new

  # Ruby itself can crash if M:N threads come and go, or if it forks or compacts among Ractors.
  def self.menu(seed)
    extra = seed % 6 == 1 ? %i[ractor ractor ractor] : %i[fork_child replace_child compact stress]
    extra += WITHOUT_RACTORS unless extra.include?(:ractor)
    menu = ANYWHERE + %i[signal spawn_programs] +
           (ENV["RUBY_MN_THREADS"] ? [] : WITHOUT_MN_THREADS + WITH_THREADS + extra)
    menu += MallocHazards::ALL if CAPABILITIES[:malloc]
    # The program's own signals, SIGCHLD too, would interrupt a sleep in C.
    seed % 7 < 4 ? menu : menu - SIGNALLING + %i[wait_in_c]
  end

  def self.check(result)
    return if result.meta[:mode] == :cpu

    WaitHazards.check(result)
    check_weights(result)
  end

  # Each of the program's threads' weights must add up to its time in the profile.
  def self.check_weights(result)
    interval, started_at = result.meta.values_at(:interval, :started_at)
    ended = started_at + result.end_time - result.started_at
    programs_threads(result).each do |thread|
      lifetime = (thread[:stopped_at] || ended) - thread[:started_at]
      error = (thread[:weights].sum * interval * 1000) - lifetime
      # Each change of the sampler's interval rounds by up to one of them.
      raise "#{thread[:name]} is off by #{error} ns" if error.abs > (lifetime / 20) + 30_000_000
    end
  end

  def self.programs_threads(result)
    result.threads.values.reject { _1[:name].start_with?("vernier_rs ") }
  end

  def initialize(random, out, seed)
    @random = random
    @out = out
    @menu = Hazards.menu(seed)
    @intervals = Intervals.of(seed)
  end

  def run_one = unless_blamed_on_ractors { send(pick(*@menu)) }

  private

  def pick(*choices) = choices.sample(random: @random)

  def unless_blamed_on_ractors
    yield
  rescue VernierRs::Error => e
    raise unless @menu.include?(:ractor) && e.message.include?("Ractor")
  end

  def label
    VernierRs.request("soak") do
      VernierRs.with_labels(number: @random.rand(50)) { switch_fibers && run_one }
    end
  end

  # Deflate won't do: it raises if an interrupt comes.
  def compute_without_gvl = Zlib.crc32("x" * 4_000_000)

  def keep(&block) = block

  def escape_blocks = 2000.times { "abc" =~ /a/ && [1].each { keep { nil } } }

  def collect
    Array.new(20_000) do |index|
      "x" * (index % 100)
    end && GC.start(full_mark: pick(true, false), immediate_sweep: false)
  end

  def compact = GC.compact

  def stress
    GC.stress = 1
    2.times { Object.new }
  ensure
    GC.stress = false
  end

  def evaluate
    20.times do |index|
      Class.new { class_eval("def m\xFF#{index} = Work.spin(0.0001)".b, "f\xFE.rb") }
           .new.send("m\xFF#{index}".b)
    end
  end

  def switch_fibers = 200.times { Enumerator.new { |out| 3.times { out << 1 } }.tap(&:next).next }

  def overflow
    Fiber.new { nested(-1) { nil } }.resume
  rescue SystemStackError
    nil
  end

  # ZJIT's frames fill a thread's machine stack before the greater depth.
  def recurse
    nested(pick(100, 5000)) { spin(0.002) || sleep(0.0001) }
  rescue SystemStackError
    nil
  end

  def hand_over
    IO.pipe { |reader, writer| 200.times { writer.write("x") && reader.read(1) && Thread.pass } }
  end

  def churn
    threads = Array.new(10) { Thread.new { pick(true, false) ? sleep : spin(0.0001) } }
    threads.each { |thread| Thread.pass || thread.kill.join }
  end

  def signal = Process.kill(pick(:PROF, :USR1), Process.pid)

  def retrap = trap(:PROF) { nil }

  def options
    sampling = pick(:signal, :signal, :signal, :safepoint)
    { mode: mn_threads? ? :wall : pick(:wall, :wall, :cpu), interval: pick(*@intervals),
      sampling:, allocation_interval: pick(0, 0, 7, 200),
      native: sampling == :signal && pick(CAPABILITIES[:native_frames], false),
      threads: pick(:all, :all, :current), out: pick(nil, @out), duty_cycle: pick(nil, 0.2),
      paced: pick(nil, nil, true) }
  end

  def profile
    result = VernierRs.profile(**options) do |collector|
      collector.record_interval("job") { run_one }
    end
    Hazards.check(result)
  end

  def pause
    VernierRs.profile(**options) do |collector|
      collector.snapshot && collector.pause && hand_over && collector.resume
    end
  end

  def flush
    window = pick(nil, 0.02) unless mn_threads?
    settings = pick(options.merge(window:), { mode: :retained, gc: false, sample_rate: 0.02 })
    VernierRs.profile(**settings) do |collector|
      flushing = Thread.new { 3.times { flush_once(collector) } } unless mn_threads?
      3.times do
        send(pick(:evaluate, :collect, :hand_over, :switch_fibers)) && flush_once(collector)
      end
    ensure
      flushing&.join
    end
  end

  def flush_once(collector) = unless_blamed_on_ractors { collector.flush.to_pprof }

  def mn_threads? = ENV.key?("RUBY_MN_THREADS")

  def track_heap
    rates = pick({}, { sample_rate: 0.05 }, { sample_rate: 0.02, duty_cycle: pick(1, 0.1) },
                 { sample_rate: 0.01, paced: true })
    VernierRs.trace_retained(gc: false, **rates, max_objects: pick(nil, 500)) do |collector|
      send(pick(*@menu - %i[track_heap recurse overflow]))
      unless_blamed_on_ractors { collector.snapshot.by_class }
    end
  end

  def snapshot_heap
    return unless CAPABILITIES[:heap_snapshot]

    result = VernierRs.heap_snapshot(out: pick(nil, @out))
    held = result.holders.sum { |holder| holder[:bytes] }
    raise "#{held} bytes are held, of #{result.total_bytes}" if held > result.total_bytes
  end

  def abandon = VernierRs::Collector.new(:wall, interval: 5000).start

  def interrupt
    Timeout.timeout(@random.rand(0.0001..0.002)) do
      loop { VernierRs.profile(**options) { Thread.pass } }
    end
  rescue Timeout::Error
    nil
  end

  def spawn_programs = (system("true") && `echo a` == "a\n") || raise("a spawned program failed")

  def fail_to_exec
    exec("/no/such/program")
  rescue Errno::ENOENT
    nil
  end

  def fork_child
    in_child { Hazards.check(VernierRs.profile(interval: 50) { hand_over && collect }) && exit!(0) }
  end

  def replace_child
    in_child { VernierRs.start_profile(interval: 10) && (spin(0.001) || exec("true")) }
  end

  def in_child(&)
    status = Process.wait2(fork(&)).last
    raise "a child failed: #{status}" unless status.success?
  end

  def ractor = ONE_TAKER.synchronize { ractor_value(Ractor.new { Array.new(20_000, &:to_s).size }) }
end
