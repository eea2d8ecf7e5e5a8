# frozen_string_literal: true

require "test_helper"
require "pathname"
require "tempfile"

# Wherever the profile goes, and whatever goes wrong, nothing is lost.
class WritingTest < ProfilerTest
  def result = @result ||= VernierRs.profile { first_work(0.1) }

  def test_a_string_a_pathname_and_an_io_get_the_same_profile
    io = StringIO.new
    [path("a.json"), Pathname(path("b.json.gz")), io].each do |out|
      result.write(out:, format: "firefox")
    end

    assert_equal [firefox(result)] * 3,
                 [read_profile(path("a.json")), read_profile(path("b.json.gz")),
                  JSON.parse(io.string)]
    assert_equal %w[a.json b.json.gz], Dir.children(folder).sort
  end

  def test_an_old_file_is_replaced_whole_through_its_link_and_keeps_its_mode
    File.write(path("old.json"), "old", perm: 0o600)
    File.symlink("old.json", path("link.json"))
    File.open(path("old.json")) do |reader|
      result.write(out: path("link.json"))

      assert_equal "old", reader.read
    end
    assert_profile_of "first_work", path("old.json")
    assert_equal 0o600, File.stat(path("old.json")).mode & 0o777
  end

  def test_an_open_tempfile_sees_what_is_written_to_its_path
    Tempfile.create do |file|
      result.write(out: file.path)

      assert_equal firefox(result), JSON.parse(file.read)
    end
  end

  def test_a_named_pipe_is_written_to_and_not_replaced
    File.mkfifo(path("pipe"))
    result
    reader = Thread.new { File.read(path("pipe")) }
    result.write(out: path("pipe"))

    assert_equal firefox(result), JSON.parse(reader.value)
  end

  def test_a_relative_path_stays_where_it_was_at_the_start
    isolated do
      Dir.chdir(folder)
      Dir.mkdir("doomed")
      VernierRs.profile(out: "p.json") do
        first_work(0.1) || (Dir.chdir("doomed") && Dir.rmdir(path("doomed")))
      end

      assert_profile_of "first_work", path("p.json")
      assert_operator VernierRs.profile { sleep 0.01 }.total_weights, :>, 0
    end
  end

  def test_a_deleted_folder_leaves_the_profile_on_the_error
    Dir.mkdir(path("gone"))
    error = assert_raises(VernierRs::Error) do
      VernierRs.profile(out: path("gone/p.json")) do
        first_work(0.1) || Dir.rmdir(path("gone"))
      end
    end
    error.result.write(out: path("p.json"))

    assert_includes error.message, "gone/p.json"
    assert_profile_of "first_work", path("p.json")
  end

  def test_a_full_disk_keeps_the_old_file_and_leaves_no_draft
    File.write(path("p.json"), "old")
    isolated do
      trap("XFSZ", "IGNORE")
      Process.setrlimit(:FSIZE, 500)
      error = assert_raises(VernierRs::Error) do
        VernierRs.profile(out: path("p.json")) { first_work(0.1) }
      end

      assert_kind_of Errno::EFBIG, error.cause
      assert_operator seconds_in(error.result, "first_work"), :>, 0
    end

    assert_equal [["p.json"], "old"], [Dir.children(folder), File.read(path("p.json"))]
  end

  def test_a_failed_write_does_not_replace_the_programs_own_exception
    io = StringIO.new
    _, warning = capture_io do
      assert_raises(IndexError) { VernierRs.profile(out: io) { io.close || raise(IndexError) } }
    end

    assert_includes warning, "can't write the profile"
  end

  def test_a_reader_that_never_reads_does_not_block_a_timeout
    isolated do
      _reader, writer = IO.pipe
      nil while writer.write_nonblock("x" * 4096, exception: false).is_a?(Integer)

      assert_raises(Timeout::Error) do
        Timeout.timeout(0.5) { VernierRs.profile(out: writer) { nil } }
      end
    end
  end

  def test_a_hook_that_fails_to_disable_spares_the_others_and_the_file
    log = []
    hooks = [hook(log), hook(log, failing: :disable), hook(log)]
    error = assert_raises(VernierRs::Error) do
      VernierRs.profile(out: path("p.json"), hooks:) { first_work(0.1) }
    end

    assert_equal({ enable: 3, disable: 2 }, log.tally)
    assert_match(/failed in disable: broken/, error.message)
    assert_equal 3, error.result.hooks.size
    assert_profile_of "first_work", path("p.json")
  end

  def test_a_hook_that_fails_to_enable_stops_everything_before_the_work
    log = []

    assert_raises(VernierRs::Error) do
      VernierRs.profile(hooks: [hook(log), hook(log, failing: :enable)]) { flunk }
    end
    assert_equal %i[enable disable], log
    assert_sampler_gone
  end

  private

  def hook(log, failing: nil)
    Class.new do
      define_method(:initialize) { |_collector| nil }
      %i[enable disable].each do |name|
        define_method(name) { name == failing ? raise("broken") : log << name }
      end
    end
  end
end
