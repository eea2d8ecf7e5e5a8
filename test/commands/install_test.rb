# frozen_string_literal: true

require "test_helper"

# The gem installs outside the checkout, and profiles a program there.
class InstallTest < ProfilerTest
  PROGRAM = "def installed = sleep(0.05); installed"
  GEM = [RbConfig.ruby, "-S", "gem"].freeze

  def test_the_built_gem
    succeeded(install_gem)
    command = [path("gem home/bin/vernier-rs"), "run", "--output", "p.json", "--",
               RbConfig.ruby, "-e", PROGRAM]
    succeeded(run_command(RbConfig.ruby, *command, env: { "GEM_PATH" => path("gem home") }))

    assert_profile_of "Object#installed", path("p.json")
  end

  def test_one_gemfile_line_with_a_git_url_brings_the_stand_in_and_the_gem
    commit_the_gems_files(path("repository"))
    File.write(path("Gemfile"), "gem 'vernier', git: #{path("repository").inspect}")
    env = { "BUNDLE_PATH" => path("bundle"), "BUNDLE_USER_HOME" => path("home"),
            "VERNIER_OUTPUT" => "p.json" }
    succeeded(run_command(RbConfig.ruby, "-S", "bundle", "install", env:))
    succeeded(run_ruby_in_bundle(env))

    assert_profile_of "Object#installed", path("p.json")
  end

  def test_a_missing_cargo_or_libclang_says_what_to_install
    assert_includes install_gem("CARGO" => path("absent")).err, "https://rustup.rs"
    assert_includes install_gem("LIBCLANG_PATH" => folder).err, "apt-get install libclang"
  end

  private

  def install_gem(env = {})
    succeeded(run_command(RbConfig.ruby, "-S", "rake", "-C", ROOT, "build", "PKG=#{folder}"))
    run_command(*GEM, "install", "--norc", "--local", "--no-document",
                "--install-dir", path("gem home"), "vernier_rs-#{VernierRs::VERSION}.gem", env:)
  end

  def run_ruby_in_bundle(env)
    run_command(RbConfig.ruby, "-rbundler/setup", "-rvernier/autorun", "-e", PROGRAM, env:)
  end

  def commit_the_gems_files(repository)
    stand_in = Dir.glob("compat/{*.gemspec,exe/*,**/*.rb}", base: ROOT)
    files = Gem::Specification.load("#{ROOT}/vernier_rs.gemspec").files
    [*files, "vernier_rs.gemspec", *stand_in].each do |file|
      FileUtils.mkdir_p(File.dirname("#{repository}/#{file}"))
      FileUtils.cp("#{ROOT}/#{file}", "#{repository}/#{file}")
    end
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    [%w[init], %w[add .], %w[commit -m files]].each { |words| succeeded(run_command(*git, *words)) }
  end
end
