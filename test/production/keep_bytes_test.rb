# frozen_string_literal: true

require "test_helper"

class KeepBytesTest < ProfilerTest
  PATTERN = "%{pid}-%{isotime}.json.gz"

  def test_the_oldest_files_go_first_whoever_wrote_them
    names = [5, 9, 1, 7].each_with_index.map do |pid, index|
      plant("#{pid}-20200101T000000Z.json.gz", 100_000, age: 100 - index)
    end
    flush_once(PATTERN, keep_bytes: 250_000)

    assert_equal names.last(2).sort, (files & names)
    assert_equal 3, files.size
  end

  def test_keep_brings_a_bound_of_a_gigabyte_and_otherwise_there_is_none
    old, newer = [1, 2].map { plant("#{_1}-20200101T000000Z.json.gz", 600_000_000, age: 9 - _1) }
    flush_once(PATTERN)
    assert_equal [old, newer], files & [old, newer]

    flush_once(PATTERN, keep: 5)
    assert_equal [newer], files & [old, newer]
  end

  def test_only_regular_files_that_match_are_removed
    ours = %w[p-0.json p-3-4702.json p-3-4702-2.json].map { plant("a[b]*/#{_1}") }
    others = %w[ab/p-0.json a[b]*/p-x.json a[b]*/p-01.json a[b]*/p-1.json.bak a[b]*/xp-1.json
                a[b]*/p-1-mine.json a[b]*/p-7.json/p-1.json a[b]*/.p-1.json].map { plant(_1) }
    File.symlink(path("ab/p-0.json"), path("a[b]*/p-8.json"))
    flush_once("a[b]*/p-%{index}.json", keep_bytes: 1)

    assert_equal [*others, "a[b]*/p-8.json", "a[b]*/p-0-2.json"].sort, files
    assert_empty files & ours
  end

  def test_folders_that_fields_name_are_pruned_and_no_link_to_one_is_followed
    %w[real/11/p/0.json real/12/p/0.json].each { plant(_1) }
    others = %w[real/12/notes.txt real/mine/p/0.json elsewhere/p/0.json].map { plant(_1) }
    File.symlink(path("elsewhere"), path("real/13"))
    File.symlink(path("real"), path("root"))
    flush_once("root/%{pid}/p/%{index}.json", keep_bytes: 1)

    assert_equal [*others, "root", "real/13", "real/#{Process.pid}/p/0.json"].sort, files
    refute_path_exists path("real/11")
  end

  def test_a_draft_is_removed_only_if_it_is_old_and_nobody_is_writing_it
    plant(".vernier_rs-1-100.tmp")
    others = [plant(".vernier_rs-2-100.tmp", age: 0), plant(".vernier_rs-3-100.tmp"),
              plant(".vernier_rs-notes.tmp"), plant("4-100.tmp")]
    File.open(path(others[1])) do |stalled|
      stalled.flock(File::LOCK_EX)
      flush_once("p-%{index}.json", keep: 1)
    end

    assert_equal [*others, "p-0.json"].sort, files
  end

  def test_workers_that_come_and_go_and_prune_at_once_keep_the_bound_and_most_of_it
    outcome = succeeded(run_script(<<~RUBY))
      collector = VernierRs::Collector.new(:wall, interval: 10_000)
      VernierRs::Flusher.new(collector, keep_bytes: 20_000, pattern: "%{pid}/#{PATTERN}").start
      8.times { Array.new(5) { fork { sleep 0.02 } }.each { Process.wait(_1) } }
      puts Dir["*/*"].sum { File.size(_1) }
    RUBY

    assert_empty outcome.err
    assert_includes 15_000..20_000, Integer(outcome.out)
    assert_equal files.size, Dir.children(folder).size
  end

  def test_a_large_folder_is_pruned_a_little_below_its_bound
    names = Array.new(1000) { plant("#{_1 + 1}-20200101T000000Z.json.gz", 10_000, age: 5000 - _1) }
    flush_once(PATTERN, keep_bytes: 5_000_000)

    assert_equal names.last(489).sort, files & names
  end

  # A whole listing would remove every draft. The fork's odds of drawing one are 1 in 1e10.
  def test_an_exiting_fork_leaves_a_large_folder_to_a_process_with_time
    script = <<~RUBY
      collector = VernierRs::Collector.new(:wall, interval: 10_000)
      VernierRs::Flusher.new(collector, keep_bytes: 2**56, pattern: "%{pid}/#{PATTERN}").start
      Process.wait(fork { sleep 0.02 })
      print Dir["*/.*.tmp"].size
    RUBY
    600.times { plant("#{_1 + 1}/.vernier_rs-1-100.tmp") }

    assert_operator Integer(succeeded(run_script(script)).out), :>=, 100
    assert_empty files.grep(/tmp\z/)
  end

  def test_the_middleware_bounds_its_folder
    old = plant("slow-20200101T000000Z-GET-orders-7.vernier.json.gz", 100_000)
    mine = plant("slow-queries.vernier.json.gz", 100_000)
    succeeded(run_script(<<~RUBY))
      app = ->(_) { sleep(0.02) && [200, {}, []] }
      VernierRs::Middleware.new(app, slower_than: 0.01, output_dir: ".", keep_bytes: 50_000).call({})
    RUBY

    assert_equal [2, [mine]], [files.size, files & [old, mine]]
  end

  def test_the_variable_takes_sizes_as_people_type_them
    { "150000" => 1, "250kB" => 2, "0.35 MB" => 3, "290KiB" => 2, "299kib" => 3, "1g" => 4 }
      .each do |size, kept|
      FileUtils.rm_rf(path("out"))
      4.times { plant("out/#{_1 + 1}-0.json.gz", 100_000, age: 9 - _1) }
      succeeded(autorun(size, "VERNIER_FLUSH_INTERVAL" => "30"))

      assert_equal kept + 1, files.size, size
    end
  end

  def test_a_bad_bound_is_refused_by_its_name
    ["lots", "0", "-5MB", "5 XB", "\xFF"].each do |size|
      assert_match(/VERNIER_KEEP_BYTES must be a size such as 500MB/,
                   autorun(size, "VERNIER_FLUSH_INTERVAL" => "30").err)
    end
    assert_match(/VERNIER_KEEP_BYTES must be left out unless periods/, autorun("1GB").err)
    [0, -1, 1.5, "1GB", false, Float::NAN].each do |bad|
      error = assert_raises(ArgumentError) { flush_once(PATTERN, keep_bytes: bad) }
      assert_match(/\Akeep_bytes must be a whole number of bytes/, error.message)
    end
  end

  private

  # A sparse file, which takes no room. Returns its name.
  def plant(name, bytes = 100, age: 3600)
    FileUtils.mkdir_p(File.dirname(path(name)))
    File.open(path(name), "w") { _1.truncate(bytes) }
    File.utime(Time.now - age, Time.now - age, path(name))
    name
  end

  def files
    names = Dir.glob("**/*", File::FNM_DOTMATCH, base: folder)
    names.reject { File.lstat(path(_1)).directory? }.sort
  end

  def flush_once(pattern, **bounds)
    collector = VernierRs::Collector.new(:wall, interval: 10_000)
    VernierRs::Flusher.new(collector, pattern: path(pattern), **bounds).run { nil }
  end

  def autorun(size, env = {})
    env = { "VERNIER_KEEP_BYTES" => size, "VERNIER_OUTPUT" => "out/%{pid}-%{index}.json.gz", **env }
    run_ruby("-rvernier_rs/autorun", "-e", "", env:)
  end
end
