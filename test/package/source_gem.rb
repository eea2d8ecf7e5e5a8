# frozen_string_literal: true

require "test_helper"

# The gem installs outside the checkout, and profiles a program there.
class SourceGemTest < ProfilerTest
  PROGRAM = "def installed = sleep(0.05); installed"
  GEM = [RbConfig.ruby, "-S", "gem"].freeze
  # The other tests run the optimized build. These are about packaging, so they build quickly.
  QUICK = { "CARGO_PROFILE_RELEASE_OPT_LEVEL" => "0", "CARGO_PROFILE_RELEASE_LTO" => "off",
            "CARGO_PROFILE_RELEASE_CODEGEN_UNITS" => "16",
            "CARGO_TARGET_DIR" => "#{ROOT}/target/install" }.freeze

  def test_the_built_gem
    succeeded(install_gem(QUICK))
    command = [path("gem home/bin/vernier-rs"), "run", "--output", "p.json", "--",
               RbConfig.ruby, "-e", PROGRAM]
    succeeded(run_command(RbConfig.ruby, *command, env: { "GEM_PATH" => path("gem home") }))

    assert_profile_of "Object#installed", path("p.json")
    tour = [RbConfig.ruby, "#{__dir__}/tour.rb", "--unoptimized"]
    succeeded(run_command(*tour, env: { "GEM_PATH" => path("gem home") })) if capable?(:listen)
  end

  def test_one_gemfile_line_with_a_git_url_brings_the_stand_in_and_the_gem
    commit_the_gems_files(path("repository"))
    File.write(path("Gemfile"), "gem 'vernier', git: #{path("repository").inspect}")
    env = { "BUNDLE_PATH" => path("bundle"), "BUNDLE_USER_HOME" => path("home"),
            "VERNIER_OUTPUT" => "p.json", **QUICK }
    succeeded(run_command(RbConfig.ruby, "-S", "bundle", "install", env:))
    succeeded(run_ruby_in_bundle(env))

    assert_profile_of "Object#installed", path("p.json")
  end

  def test_a_missing_cargo_or_libclang_says_what_to_install
    assert_includes install_gem("CARGO" => path("absent")).err, "https://rustup.rs"
    # Cargo reads Ruby's headers again only if it has lost what it made of them.
    FileUtils.rm_rf(Dir["#{QUICK["CARGO_TARGET_DIR"]}/release/build/rb-sys-*/output"])

    assert_includes install_gem("LIBCLANG_PATH" => folder, **QUICK).err, "apt-get install libclang"
  end

  # The stand-in for cargo notes its last argument, the build folder, and puts a library there.
  def test_the_build_folder_does_not_outlive_the_installation
    File.write(path("cargo"), <<~SH, perm: 0o755)
      #!/bin/sh
      [ "$1" = build ] || exit 0
      for target; do :; done
      mkdir "$target/release" && touch "$target/release/libvernier_rs.so"
      printf %s "$target" >"#{path("target")}"
    SH
    succeeded(install_gem("CARGO" => path("cargo"), "CARGO_TARGET_DIR" => nil))

    refute_path_exists File.read(path("target"))
  end

  def test_musl_gets_a_library_that_is_linked_dynamically
    flags = %w[x86_64-linux-musl x86_64-linux].map do |platform|
      source = "RUBY_PLATFORM = #{platform.inspect}; print CargoBuild.environment['RUSTFLAGS']"
      run_command(RbConfig.ruby, "-r#{ROOT}/ext/vernier_rs/cargo_build", "-e", source,
                  env: { "RUSTFLAGS" => "-g" }).out
    end

    assert_equal ["-g -C target-feature=-crt-static", ""], flags
  end

  def test_the_gems_and_the_build_take_any_ruby_from_the_oldest_on
    Dir["#{ROOT}/{.,compat}/*.gemspec"].each do |file|
      requirement = Gem::Specification.load(file).required_ruby_version
      refused = %w[3.3.3 3.3.4 4.0.9 4.1.0.dev 5.0.0]
                .reject { requirement.satisfied_by?(Gem::Version.new(_1)) }

      assert_equal %w[3.3.3], refused
    end

    assert_match(/needs CRuby 3.3.4 or later, and this is ruby 3.3.3/, configure_as("3.3.3").err)
    assert_empty Dir.children(folder)
    succeeded(configure_as("4.1.0"))

    assert_equal ["Makefile"], Dir.children(folder)
  end

  private

  def install_gem(env = {})
    succeeded(run_command(RbConfig.ruby, "-S", "rake", "-C", ROOT, "build", "PKG=#{folder}"))
    run_command(*GEM, "install", "--norc", "--local", "--no-document",
                "--install-dir", path("gem home"), "vernier_rs-#{VernierRs::VERSION}.gem", env:)
  end

  def configure_as(version)
    run_ruby("-W0", "-e", "RUBY_VERSION = #{version.dump}; load ARGV[0]",
             "#{ROOT}/ext/vernier_rs/extconf.rb")
  end

  def run_ruby_in_bundle(env)
    run_command(RbConfig.ruby, "-rbundler/setup", "-rvernier/autorun", "-e", PROGRAM, env:)
  end

  def commit_the_gems_files(repository)
    stand_in = Dir.glob("compat/{*.gemspec,**/exe/*,**/*.rb}", base: ROOT)
    files = Gem::Specification.load("#{ROOT}/vernier_rs.gemspec").files
    [*files, "vernier_rs.gemspec", *stand_in].each do |file|
      FileUtils.mkdir_p(File.dirname("#{repository}/#{file}"))
      FileUtils.cp("#{ROOT}/#{file}", "#{repository}/#{file}")
    end
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    [%w[init], %w[add .], %w[commit -m files]].each { |words| succeeded(run_command(*git, *words)) }
  end
end
