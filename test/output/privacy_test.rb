# frozen_string_literal: true

require "test_helper"

class PrivacyTest < ProfilerTest
  def setup = @umask = File.umask(0o022)

  def teardown
    File.umask(@umask)
    super
  end

  def test_new_files_and_folders_in_a_shared_temporary_folder_are_private
    { "shared" => [0o1777, 0o600, 0o700], "plain" => [0o777, 0o644, 0o755] }.each do |name, modes|
      Dir.mkdir(path(name))
      File.chmod(modes.first, path(name))
      VernierRs.profile(out: path("#{name}/p.json")) { nil }
      VernierRs::Flusher.new(VernierRs::Collector.new(:wall), pattern: path("#{name}/new/p.json"))
                        .run { nil }

      assert_equal modes.drop(1), modes_of("#{name}/{p.json,new}")
    end
  end

  def test_a_profile_that_falls_back_to_the_temporary_folder_is_private
    { "failed" => { "VERNIER_OUTPUT" => path("gone/p.json") }, "unnamed" => {},
      "flushed" => { "VERNIER_FLUSH_INTERVAL" => "30" } }.each do |name, env|
      FileUtils.mkdir([path(name), path("gone")])
      # Root may write anywhere, so this stands in for a working directory that is read-only.
      File.write(path("read_only.rb"), "def File.writable?(path) = path != '.' && exist?(path)")
      succeeded(run_ruby("-W0", "-r./read_only", "-rvernier_rs/autorun", "-e", "Dir.rmdir('gone')",
                         env: { "TMPDIR" => path(name), **env }))

      assert_equal [0o600], modes_of("#{name}/*"), name
    end
  end

  def test_the_folder_of_a_runs_periods_is_private
    program = "print File.stat(ENV['VERNIER_RS_SPOOL']).mode & 0o777"
    outcome = vernier_rs("run", "--flush-interval", "30", "--", RbConfig.ruby, "-e", program)

    assert_equal 0o700, Integer(succeeded(outcome).out)
  end

  private

  def modes_of(glob) = Dir.glob(glob, base: folder).map { File.stat(path(_1)).mode & 0o777 }
end
