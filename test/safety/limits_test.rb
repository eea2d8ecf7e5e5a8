# frozen_string_literal: true

require "test_helper"

# A resource limit gives an error, never a signal or an abort.
class LimitsTest < ProfilerTest
  def test_a_profile_past_the_file_size_limit_is_an_error_and_leaves_no_part
    isolated do
      Process.setrlimit(:FSIZE, 512)
      File.open(path("stream.json"), "w") do |stream|
        [path("p.json"), stream].each do |out|
          error = assert_raises(VernierRs::Error) { VernierRs.profile(out:) { first_work(0.2) } }

          assert_match(/File too large/, error.message)
          assert_operator seconds_in(error.result, "first_work"), :>, 0
        end
      end
    end

    assert_equal([["stream.json", 0]], Dir.children(folder).map { [_1, File.size(path(_1))] })
  end

  def test_a_flusher_past_it_logs_and_the_program_goes_on
    outcome = run_script(<<~RUBY)
      Process.setrlimit(:FSIZE, 512)
      VernierRs::Flusher.new(VernierRs::Collector.new(:wall), pattern: "%{index}.json").start
      first_work(0.02)
    RUBY

    assert_match(/a period is lost: File too large/, succeeded(outcome).err)
    assert_empty Dir.children(folder)
  end

  only_if PROC
  def test_recording_without_memory_is_an_error_that_the_program_survives
    ["mode: :retained", "allocation_interval: 1"].each do |options|
      outcome = run_script(<<~RUBY)
        # A few survivors keep Ruby's heap large, so that only the profiler needs more memory.
        kept = Array.new(3_000_000) { Object.new }
        kept.each_index { |index| kept[index] = nil unless index % 100 == 0 }
        GC.start
        begin
          VernierRs.profile(#{options}) do
            size = File.read("/proc/self/status")[/VmSize:\\s+(\\d+)/, 1].to_i << 10
            Process.setrlimit(:AS, size + (4 << 20), Process::RLIM_INFINITY)
            kept.fill(0, 1_000_000) { Object.new }
          end
        rescue VernierRs::Error, NoMemoryError => error
          Process.setrlimit(:AS, Process::RLIM_INFINITY)
          puts error.message
        end
        p VernierRs.profile { first_work(0.02) }.total_weights.positive?
      RUBY

      assert_match(/memory.*\ntrue\n\z/, succeeded(outcome).out, options)
    end
  end

  only_if PROC
  def test_a_file_that_is_too_large_for_the_memory_gives_one_line
    Zlib::GzipWriter.open(path("large.folded.gz"), 1) do |file|
      600.times { file.write("a;b;c 1\n" * 131_072) }
    end

    assert_match(/\Avernier-rs: can't read .*: out of memory\n\z/,
                 view_under_a_cap("large.folded.gz"))
  end

  only_if PROC
  def test_a_file_past_the_limit_is_refused_before_it_is_read
    File.open(path("sparse.folded"), "w") { |file| file.truncate(2 << 30) }

    assert_match(/\Avernier-rs: .* is too large.*\n\z/, view_under_a_cap("sparse.folded"))
  end

  private

  def view_under_a_cap(file)
    outcome = run_command("sh", "-c", 'ulimit -v 700000 && exec "$@"', "sh",
                          RbConfig.ruby, "#{ROOT}/exe/vernier-rs", "view", file)

    assert_equal 2, outcome.status.exitstatus, outcome.err
    outcome.err
  end
end
