# frozen_string_literal: true

def minitest(pattern, *flags, env: {})
  loader = "Dir.glob(ARGV.shift).each { |file| require File.expand_path(file) }"
  sh env, RbConfig.ruby, "-w", "-Ilib", "-Itest", *flags, "-e", loader, "--",
     ENV.fetch("TEST", pattern), "--show-skips", *ENV["TESTOPTS"]&.split
end

def fuzz(target, corpus)
  sh "cargo", "fuzz", "run", "--sanitizer", "none", "--target-dir", "target/fuzz", target, corpus,
     "--", "-max_total_time=#{ENV.fetch("SECONDS_TO_FUZZ", "60")}", "-timeout=10"
end

# The shop has a bundle of its own.
def outside_the_bundle(&) = defined?(Bundler) ? Bundler.with_unbundled_env(&) : yield

def missing_for_shop
  return "Redis isn't installed" unless system("redis-server", "--version", out: File::NULL)

  has_gems = system("bundle", "check", chdir: "examples/shop", %i[out err] => File::NULL)
  "its gems aren't installed; run `bundle install` in examples/shop" unless has_gems
end

def test_shop(runner)
  sh runner, "ruby", "-r#{File.expand_path("test/support/skips")}",
     "-e", 'Dir["./test/*_test.rb"].each { require _1 }'
end

def skip_shop(reason)
  abort "CI may not skip the shop's tests: #{reason}" if ENV["CI"] == "true"
  warn "Skipped the shop's tests: #{reason}"
end

# The shop chooses its own Ruby.
skipped = ENV.fetch("SKIP", "").split(",") + (ENV.key?("WITH_RUBY") ? %w[shop] : [])

desc "Run every test; SKIP=rust,shop leaves those parts out"
task test: (%w[rust loom types ruby install shop] - skipped).map { "test:#{_1}" }

namespace :test do
  desc "Test the core crate"
  task(:rust) { sh "cargo test --quiet --locked --package vernier_rs_core" }

  desc "Explore the interleavings of the lock-free code"
  task :loom do
    sh({ "RUSTFLAGS" => "--cfg loom" },
       "cargo test --quiet --locked --test loom --target-dir target/loom")
  end

  desc "Validate the signatures, and hold the API's tests to them"
  task types: :compile do
    ruby "-S", "rbs", "-I", "sig", "-I", "compat/stackprof/sig", "validate"
    env = { "RBS_TEST_TARGET" => "VernierRs,VernierRs::*", "RBS_TEST_OPT" => "-I sig",
            "RBS_TEST_LOGLEVEL" => "error" }
    minitest("test/api/typed_test.rb", "-rrbs/test/setup", env:)
  end

  desc "Test the gem; TEST=pattern picks the files"
  task(ruby: :compile) { minitest("test/**/*_test.rb") }

  desc "Install the source gem, and profile a program"
  task(install: :compile) { minitest("test/package/source_gem.rb") }

  desc "Find the faults in the Rails example, on Puma and Sidekiq"
  task :shop do
    outside_the_bundle do
      next test_shop("bin/shop") if ENV.key?("INSTALL_TOOLS")

      reason = missing_for_shop
      next skip_shop(reason) if reason

      Rake::Task[:compile].invoke
      test_shop("examples/shop/run")
    end
  end

  desc "Run the gems from build:native: on each Ruby, the oldest glibc, and an emulated arm64"
  task :native do
    RUBIES.each do |version|
      sh({ "WITH_RUBY" => version }, "bash", "-c",
         "source bin/toolchain.sh && need_ruby && ruby -w test/package/platform_gem.rb")
    end
  end
end

desc "Run a seeded random mix of hazards under the profiler: SECONDS_TO_SOAK=60, SEED=random"
task soak: :compile do
  ruby "-Ilib", "soak/run.rb", ENV.fetch("SECONDS_TO_SOAK", "60"), *ENV.fetch("SEED", nil)
end

desc "Fuzz the readers and the request parser: SECONDS_TO_FUZZ=60. Needs `cargo install cargo-fuzz`"
task fuzz: :compile do
  require "zlib"
  require_relative "../lib/vernier_rs"
  corpus = File.expand_path("../target/fuzz/corpus", __dir__)
  mkdir_p corpus
  Dir["test/fixtures/*.{json,dump}"].each do |file|
    result = VernierRs::Result.load(file)
    seeds = [File.binread(file), Zlib.gunzip(result.to_pprof), result.to_collapsed,
             result.to_cpuprofile]
    seeds.each_with_index do |bytes, index|
      File.binwrite("#{corpus}/#{File.basename(file)}.#{index}", bytes)
    end
  end
  fuzz("read", corpus)
  requests = File.expand_path("../target/fuzz/requests", __dir__)
  mkdir_p requests
  File.write("#{requests}/record",
             '{"version":1,"command":"record","recording":{"duration":1,"options":{"hooks":[]}}}')
  fuzz("request", requests)
end
