# frozen_string_literal: true

require "minitest/autorun"
require "rubygems/package"
require "tmpdir"
require_relative "../../lib/vernier_rs/version"
require_relative "../support/programs"
require_relative "../support/tools"

# The gems from `rake build:native`. Nothing here loads the checkout's own build.
class PlatformGemTest < Minitest::Test
  include Programs

  TOOLS = "#{ROOT}/.tools".freeze
  GEMS = Dir["#{ROOT}/pkg/vernier_rs-#{VernierRs::VERSION}-*.gem"]
         .to_h { [Gem::Package.new(_1).spec.platform.to_s, _1] }.freeze

  def teardown = FileUtils.rm_rf(folder)

  def test_it_installs_with_no_compiler_and_takes_the_tour
    env = { "PATH" => path("nothing"), "GEM_HOME" => path("home"), "GEM_PATH" => path("home") }
    ruby = lambda do |*words|
      succeeded(run_command("env", *env.map { _1.join("=") }, RbConfig.ruby, *words))
    end
    _, own = GEMS.find { |platform, _| Gem::Platform.new(platform) === Gem::Platform.local } # rubocop:disable Style/CaseEquality
    ruby.call("#{RbConfig::CONFIG["bindir"]}/gem", *%w[install --norc --local --no-document -i],
              path("home"), own)
    ruby.call("#{__dir__}/tour.rb")
    outcome = ruby.call(path("home/bin/vernier-rs"), *%w[run -o p.json --],
                        RbConfig.ruby, "-e", "def built = sleep(0.05); built")

    assert_includes outcome.err, "Object#built"
  end

  def test_each_has_a_library_for_every_ruby_that_it_accepts_and_the_crates_notices
    refute_empty GEMS
    GEMS.each do |platform, file|
      requirement = Gem::Package.new(file).spec.required_ruby_version
      accepted = %w[3.3.3 3.3.4 3.4.0 4.0.9 4.1.0.dev 4.1.0]
                 .select { requirement.satisfied_by?(Gem::Version.new(_1)) }
      notices = File.read("#{unpacked(platform)}/THIRD-PARTY-NOTICES.txt", encoding: "UTF-8")

      assert_equal(accepted.map { _1[0, 3] }, libraries(platform).map { _1.split("/")[-2] })
      %w[magnus rb-sys zlib-rs prost].each { |crate| assert_match(/^#{crate} \d/, notices) }
      assert_includes notices, "Permission is hereby granted"
    end
  end

  GEMS.keys.grep(/linux-gnu/).each do |platform|
    define_method(:"test_#{platform}_needs_only_the_oldest_glibc") do
      libraries(platform).each do |library|
        newest = headers(library).scan(/GLIBC_([\d.]+)/).flatten.map { Gem::Version.new(_1) }.max

        assert_operator newest, :<=, Gem::Version.new("2.28"), library
        assert_empty unversioned_imports(library)
      end
    end
  end

  GEMS.keys.grep(/linux-musl/).each do |platform|
    define_method(:"test_#{platform}_needs_only_musl") do
      cpu = platform[/\A\w+/]
      musl = headers("#{TOOLS}/gems/musl-#{cpu}/usr/lib/#{cpu}-linux-musl/libc.so")
      libraries(platform).each do |library|
        assert_equal ["libc.so"], headers(library).scan(/NEEDED.*\[(.*)\]/).flatten
        assert_empty unversioned_imports(library) - musl.scan(/ \d+ (\w+)$/).flatten
      end
    end
  end

  if GEMS.key?("x86_64-linux-gnu")
    def test_it_runs_on_the_oldest_glibc
      sysroot = "#{TOOLS}/gcc-x86_64/x86_64-conda-linux-gnu/sysroot"
      assert_tour "x86_64", "#{sysroot}/lib64/ld-linux-x86-64.so.2",
                  "--library-path", "#{sysroot}/lib64:#{sysroot}/usr/lib64", RbConfig.ruby,
                  "#{__dir__}/tour.rb"
    end
  end

  # The emulator has a Ruby of its own, so one run serves for all.
  if GEMS.key?("aarch64-linux-gnu") &&
     File.directory?("#{TOOLS}/gems/arm64/usr/lib/ruby/#{RbConfig::CONFIG["ruby_version"]}")
    def test_it_runs_on_an_emulated_arm64
      root = "#{TOOLS}/gems/arm64"
      # Symbols are read only from libraries that were loaded by their real paths.
      assert_tour "aarch64", "qemu-aarch64", "-L", root,
                  "-E", "LD_LIBRARY_PATH=#{root}/usr/lib/aarch64-linux-gnu",
                  "#{root}/usr/bin/ruby3.3", "--disable-gems", "#{__dir__}/tour.rb", "--emulated"
    end
  end

  private

  def folder = @folder ||= File.realpath(Dir.mktmpdir)

  def path(name) = File.join(folder, name)

  def unpacked(platform)
    path(platform).tap { Gem::Package.new(GEMS[platform]).extract_files(_1) unless Dir.exist?(_1) }
  end

  def libraries(platform) = Dir["#{unpacked(platform)}/lib/vernier_rs/*/vernier_rs.{so,bundle}"]

  def headers(library)
    text = succeeded(run_command("readelf", "--dynamic", "--dyn-syms", "--wide", library)).out
    text.tap { refute_match(/RPATH|RUNPATH/, _1, library) }
  end

  # The linker lets a function that its C library lacks pass for one of Ruby's.
  def unversioned_imports(library)
    headers(library).scan(/GLOBAL +DEFAULT +UND (\w+)$/).flatten.grep_v(/\A(rb|ruby|st|onig)_/)
  end

  def assert_tour(cpu, *command)
    env = { "RUBYLIB" => "#{unpacked("#{cpu}-linux-gnu")}/lib" }

    assert_match(/\A#{cpu}-linux/, succeeded(run_command(*command, env:)).out)
  end
end
