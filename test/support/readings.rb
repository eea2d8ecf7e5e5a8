# frozen_string_literal: true

# Reads figures out of a result, and holds them against the clock.
module Readings
  RUNNING = 0
  BLOCKED = 1
  STALLED = 2
  IN_GC = 3
  COMPUTING = 4

  # The weight, as seconds, of the samples in a state that have a frame whose label includes
  # +label+.
  def seconds_in(result, label = "", threads: result.threads.values, state: nil)
    matches = Hash.new do |known, index|
      known[index] = labels(result, index).any? { _1.include?(label) }
    end
    weight = threads.sum do |thread|
      samples = thread[:samples].zip(thread[:weights], thread[:sample_categories])
      samples.sum do |index, each, category|
        matches[index] && (state.nil? || state == category) ? each : 0
      end
    end
    weight * result.meta[:interval] / 1e6
  end

  def labels(result, index) = result.stack(index).frames.map(&:label)

  def thread_named(result, name)
    found = result.threads.values.select { |thread| thread[:name] == name }
    assert_equal 1, found.size, "threads named #{name}"
    found.first
  end

  def markers(thread, name) = thread[:markers].select { |marker| marker[1] == name }

  # A busy machine can hold the sampler up for some scheduler slices at each edge of the work.
  def assert_time(clock, profiled, share: 0.1)
    assert_in_delta clock, profiled, (clock * share) + 0.025,
                    "seconds by the clock, and in the profile"
  end

  # Noise can't disturb this: the weights of a thread add up to its time in the profile, and they
  # come from walks that worked.
  def assert_whole(result, thread = result.main_thread)
    ended = thread[:stopped_at] || (result.meta[:started_at] + result.end_time - result.started_at)
    interval = result.meta[:interval] * 1000
    assert_in_delta ended - thread[:started_at], thread[:weights].sum * interval,
                    (3 * interval) + 200_000
    assert_walked(result) if thread[:weights].sum > 10
  end

  # A busy machine makes walks late, but doesn't make them fail.
  def assert_walked(result)
    failed = result.meta[:dropped_samples].except(:late, :overload).values.sum
    assert_operator result.meta[:collected_samples], :>, failed, "samples with stacks of their own"
  end

  def firefox(result) = JSON.parse(result.to_firefox)

  def read_profile(path)
    bytes = File.binread(path)
    JSON.parse((path.end_with?(".gz") ? Zlib.gunzip(bytes) : bytes).force_encoding("UTF-8"))
  end

  def strings_in(profile)
    profile.fetch("threads").flat_map { |thread| thread.fetch("stringArray") }
  end

  def assert_profile_of(label, path)
    assert strings_in(read_profile(path)).any? { _1.include?(label) },
           "#{label} should be in #{path}"
  end
end
