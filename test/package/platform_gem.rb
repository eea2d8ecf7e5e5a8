# frozen_string_literal: true

require "test_helper"

# The gem from `rake build:native`, which `rake test:native` builds first.
class PlatformGemTest < ProfilerTest
  def test_it_installs_with_no_compiler_and_profiles_a_program
    gem = Dir["#{ROOT}/pkg/vernier_rs-#{VernierRs::VERSION}-*.gem"].first
    env = { "PATH" => path("nothing"), "GEM_HOME" => path("home"), "GEM_PATH" => path("home") }
    ruby = lambda do |*words|
      succeeded(run_command("env", *env.map { _1.join("=") }, RbConfig.ruby, *words))
    end
    ruby.call("#{RbConfig::CONFIG["bindir"]}/gem", *%w[install --norc --local --no-document -i],
              path("home"), gem)
    ruby.call(path("home/bin/vernier-rs"), *%w[run -o p.json --],
              RbConfig.ruby, "-e", "def built = sleep(0.05); built")

    assert_profile_of "Object#built", path("p.json")
    installed = Dir[path("home/gems/*")].first
    libraries = Dir["#{installed}/lib/vernier_rs/*/vernier_rs.*"]

    assert_equal(%w[3.3 3.4 4.0], libraries.map { File.basename(File.dirname(_1)) })
    libraries.each do |library|
      refute File.binread(library).include?(RbConfig::CONFIG["libdir"]), "#{library}'s rpath"
    end
    notices = File.read("#{installed}/THIRD-PARTY-NOTICES.txt", encoding: "UTF-8")

    %w[magnus rb-sys zlib-rs prost].each { |crate| assert_match(/^#{crate} \d/, notices) }
    assert_includes notices, "Permission is hereby granted"
  end
end
