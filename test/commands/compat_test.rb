# frozen_string_literal: true

require "test_helper"

# The stand-in for the `vernier` gem, called as the gems that depend on Vernier call it.
class CompatTest < ProfilerTest
  def test_sidekiq_and_dial
    assert_equal "true true\n", bundled(<<~RUBY)
      Vernier.profile(mode: :wall, out: "job.json.gz") { sleep 0.02 }
      Vernier.start_profile(interval: 200, allocation_interval: 2000,
                            hooks: [:memory_usage, :rails])
      result = Vernier.stop_profile
      Thread.new { result.write(out: "dial.json.gz") }.join
      readable = %w[job dial].map do |name|
        Vernier::ParsedProfile.read_file("\#{name}.json.gz").threads.any?
      end
      puts readable.join(" ")
    RUBY
  end

  def test_sentry
    assert_equal "[\"Kernel#sleep\", [Integer]]\n", bundled(<<~RUBY)
      Vernier.start_profile(interval: 1000) or abort
      sleep 0.05
      result = Vernier.stop_profile
      tables = result._stack_table.to_h
      thread = result.threads.values.first
      heaviest = thread[:weights].index(thread[:weights].max)
      frames = result.stack(thread[:samples][heaviest]).frames.map(&:idx)
      p [tables[:func_table][:name][tables[:frame_table][:func][frames.first]],
         tables[:func_table][:first_line].map(&:class).uniq]
    RUBY
  end

  def test_test_prof_and_app_profiler
    assert_equal "1.11.0 1.11.0 28 mine\n", bundled(<<~RUBY)
      gem "vernier", ">= 1.7.0"
      collector = Vernier::Collector.new(:wall, interval: 1000)
      collector.start
      output = Vernier::Output::Firefox.new(collector.stop)
      data = output.send(:data)
      data[:meta][:vernierUserMetadata][:id] = "mine"
      puts [Gem.loaded_specs["vernier"].version, Vernier::VERSION,
            JSON.parse(output.output).dig("meta", "version"),
            JSON.parse(JSON.dump(data)).dig("meta", "vernierUserMetadata", "id")].join(" ")
    RUBY
  end

  def test_the_quirks_that_sentry_and_app_profiler_rely_on
    assert_equal "[true, nil, false, :wall, :wall, 1]\n", bundled(<<~RUBY)
      $stderr = $stdout
      Vernier.start_profile(ignore_gc: false, metadata: { kind: :wall })
      running = !Vernier.instance_variable_get(:@collector).nil?
      Array.new(20) { Thread.new { sleep 0.002 } }.each(&:join)
      result = Vernier.stop_profile
      meta = Vernier::Output::Firefox.new(result).send(:data)[:meta]
      p [running, Vernier.instance_variable_get(:@collector),
         result.threads.each_value.any? { _1[:samples].include?(0) },
         meta[:vernierUserMetadata][:kind], meta.dig(:extra, 0, :entries, 0, :value),
         meta[:interval]]
    RUBY
  end

  def test_verniers_require_paths_autorun_and_command
    paths = Dir.glob("vernier/**/*.rb", base: "#{ROOT}/compat/lib") - ["vernier/autorun.rb"]
    requires = paths.map { "require #{_1.inspect}" }.join(";")

    assert_equal "true\n", bundled("#{requires}; p Vernier::Middleware == VernierRs::Middleware")
    assert_equal "true\n", bundled("require 'vernier/autorun'; p Vernier::Autorun.running?")
    bundled("ARGV.replace(%w[run -o p.json ruby -e sleep(0.02)]); " \
            "load Gem.bin_path('vernier', 'vernier')")

    assert_profile_of "Kernel#sleep", path("p.json")
  end

  private

  # Bundler finds both gemspecs in the checkout, as it does in a clone, and compiles nothing.
  def bundled(source)
    File.write(path("Gemfile"), "gem 'vernier', path: #{ROOT.inspect}")
    outcome = run_command(RbConfig.ruby, "-rbundler/setup", "-rjson", "-e", "require 'vernier'",
                          "-e", source)
    succeeded(outcome).out
  end
end
