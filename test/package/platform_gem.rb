# frozen_string_literal: true

require "test_helper"
require "rubygems/package"

# The gems from `rake build:native`.
class PlatformGemTest < ProfilerTest
  TOOLS = "#{ROOT}/.tools".freeze

  def test_it_installs_with_no_compiler_and_profiles_a_program
    env = { "PATH" => path("nothing"), "GEM_HOME" => path("home"), "GEM_PATH" => path("home") }
    ruby = lambda do |*words|
      succeeded(run_command("env", *env.map { _1.join("=") }, RbConfig.ruby, *words))
    end
    ruby.call("#{RbConfig::CONFIG["bindir"]}/gem", *%w[install --norc --local --no-document -i],
              path("home"), gem_for("x86_64"))
    ruby.call(path("home/bin/vernier-rs"), *%w[run -o p.json --],
              RbConfig.ruby, "-e", "def built = sleep(0.05); built")

    assert_profile_of "Object#built", path("p.json")
  end

  def test_each_has_a_library_for_every_ruby_and_the_crates_notices
    %w[x86_64 aarch64].each do |cpu|
      libraries = Dir["#{unpacked(cpu)}/lib/vernier_rs/*/vernier_rs.so"]
      notices = File.read(path("#{cpu}/THIRD-PARTY-NOTICES.txt"), encoding: "UTF-8")

      assert_equal(%w[3.3 3.4 4.0], libraries.map { File.basename(File.dirname(_1)) })
      libraries.each { assert_portable _1 }
      %w[magnus rb-sys zlib-rs prost].each { |crate| assert_match(/^#{crate} \d/, notices) }
      assert_includes notices, "Permission is hereby granted"
    end
  end

  def test_it_runs_on_the_oldest_glibc
    sysroot = "#{TOOLS}/gcc-x86_64/x86_64-conda-linux-gnu/sysroot"
    assert_tour "x86_64", "#{sysroot}/lib64/ld-linux-x86-64.so.2",
                "--library-path", "#{sysroot}/lib64:#{sysroot}/usr/lib64", RbConfig.ruby
  end

  only_if RUBY_VERSION.start_with?("3.3.") # the version of Debian's Ruby for arm64
  def test_it_runs_on_an_emulated_arm64
    root = "#{TOOLS}/gems/arm64"
    # Symbols are read only from libraries that were loaded by their real paths.
    assert_tour "aarch64", "qemu-aarch64", "-L", root,
                "-E", "LD_LIBRARY_PATH=#{root}/usr/lib/aarch64-linux-gnu",
                "#{root}/usr/bin/ruby3.3", "--disable-gems"
  end

  private

  def gem_for(cpu) = "#{ROOT}/pkg/vernier_rs-#{VernierRs::VERSION}-#{cpu}-linux-gnu.gem"

  def unpacked(cpu) = path(cpu).tap { Gem::Package.new(gem_for(cpu)).extract_files(_1) }

  def assert_portable(library)
    headers = succeeded(run_command("readelf", "--dynamic", "--dyn-syms", "--wide", library)).out
    newest = headers.scan(/GLIBC_([\d.]+)/).flatten.map { Gem::Version.new(_1) }.max

    assert_operator newest, :<=, Gem::Version.new("2.28"), library
    # The linker lets a function that its glibc lacks pass for one of Ruby's.
    assert_empty headers.scan(/GLOBAL +DEFAULT +UND (\w+)$/).flatten.grep_v(/\A(rb|ruby|st|onig)_/)
    refute_match(/RPATH|RUNPATH/, headers, library)
  end

  def assert_tour(cpu, *ruby)
    outcome = run_command(*ruby, "#{__dir__}/tour.rb", env: { "RUBYLIB" => "#{unpacked(cpu)}/lib" })

    assert_match(/\A#{cpu}-linux/, succeeded(outcome).out)
  end
end
