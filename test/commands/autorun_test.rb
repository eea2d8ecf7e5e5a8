# frozen_string_literal: true

require "test_helper"

# `ruby -r vernier_rs/autorun`.
class AutorunTest < ProfilerTest
  PARTS = "def before = sleep(0.03); def after = sleep(0.03)"

  def test_it_writes_a_profile_and_names_the_hottest_method
    program = "def hot = (i = 0; i += 1 while i < 20_000_000); Thread.new { hot }.join; puts :done"
    outcome = succeeded(autorun(program))
    file = path(Dir.children(folder).first)

    assert_match(/profile-\d{8}-\d{6}-\d+\.vernier\.json\.gz\z/, file)
    assert_profile_of "Object#hot", file
    assert_match(/hottest methods\n.*Object#hot  -e:1\n.*#{Regexp.escape(file)}/m, outcome.err)
    assert_equal "done\n", outcome.out
  end

  def test_it_reads_every_option
    outcome = autorun("Dir.chdir('/')", output: "p.json", interval: 2000, quiet: 1,
                                        allocation_sample_rate: 9, threads: "current",
                                        sampling: "safepoint", hooks: "rails, memory_usage",
                                        metadata: "a=1,b=x=y")
    retained = { mode: "retained", sample_rate: 0.5, gc: "false", max_objects: 99 }
    succeeded(autorun("", output: "heap", format: "firefox", **retained))

    assert_empty succeeded(outcome).err
    meta = load("p.json").meta
    assert_equal [2000, 9, :safepoint, { a: "1", b: "x=y" }],
                 meta.values_at(:interval, :allocation_interval, :sampling, :user_metadata)
    assert_equal "memory", read_profile(path("p.json")).dig("counters", 0, "name")
    assert_equal [:retained, 0.5, false], load("heap").meta.values_at(:mode, :sample_rate, :gc)
  end

  def test_metadata_may_be_json_or_as_verniers_command_passes_it
    ['{"a": "1"}', ['[["a","1"]]'].pack("m")].each do |metadata|
      succeeded(autorun("", output: "p.json", metadata:))

      assert_equal({ a: "1" }, load("p.json").meta[:user_metadata])
    end
  end

  def test_a_bad_variable_is_named_and_the_program_does_not_run
    { interval: "fast", output_dir: "absent", output: "absent/a", sampling: "x", mode: "x",
      format: "x", hooks: "Absent", metadata: "x", signal: "KILL", quiet: "perhaps",
      allocation_sample_rate: "-1", threads: "x" }.each do |name, value|
      outcome = autorun("puts :ran", name => value)

      assert_match(/\Avernier_rs: VERNIER_#{name.upcase} must be .*#{value}/, outcome.err)
      assert_equal ["", 1], [outcome.out, outcome.status.exitstatus]
    end
  end

  def test_it_starts_paused_toggles_on_a_signal_and_keeps_each_profile
    settings = { output: "p.json", signal: "USR1", start_paused: "true", hooks: "memory_usage" }
    succeeded(autorun(<<~RUBY, **settings))
      ALL = VernierRs.const_get(:Threads).method(:all)
      def toggle = Process.kill(:USR1, $$) && (ALL.call - [Thread.main]).each(&:join)
      def unseen = sleep(0.03)
      unseen; toggle; before; toggle; unseen; toggle; after
    RUBY

    assert_equal({ "p.json" => %w[after], "p-N.json" => %w[before] },
                 parts_by_file(%w[before after unseen]))
  end

  def test_each_fork_gets_a_file_however_it_ends
    ["", "exit!", "Process.exit!(0)", "exec('true')"].each do |ending|
      FileUtils.rm_f(Dir["#{folder}/*"])
      succeeded(autorun("before; Process.wait(fork { after; #{ending} })", output: "p.json.gz"))

      assert_equal({ "p.json.gz" => %w[before], "p-N.json.gz" => %w[after] }, parts_by_file)
    end
  end

  def test_it_saves_before_exec_and_goes_on_if_that_fails
    outcome = autorun("before; exec('echo', 'replaced')", output: "p.json")
    assert_equal "replaced\n", succeeded(outcome).out
    assert_equal({ "p.json" => %w[before] }, parts_by_file)
    rests = [
      "(exec('absent', unsetenv_others: true) rescue Errno::ENOENT); after",
      "Process.daemon(true, true); after",
      "exec(RbConfig.ruby, '-I#{ROOT}/lib', '-rvernier_rs/autorun', '-e', '#{PARTS}; after')"
    ]
    rests.each do |rest|
      FileUtils.rm_f(Dir["#{folder}/*"])
      succeeded(autorun("before; #{rest}", output: "p.json"))

      assert_equal({ "p.json" => %w[after], "p-N.json" => %w[before] }, parts_by_file)
    end
  end

  def test_exit_bang_works_in_a_trap_and_keeps_its_status
    program = "trap('TERM') { exit!(7) }; before; Process.kill(:TERM, $$); sleep"
    outcome = autorun(program, output: "p.json")

    assert_equal [7, { "p.json" => %w[before] }], [outcome.status.exitstatus, parts_by_file]
  end

  def test_nothing_that_ends_the_program_during_the_write_loses_the_profile
    { "Process.kill(:INT, $$)" => nil, "Process.kill(:TERM, $$)" => 4,
      "Process.kill(:HUP, $$)" => 5, "exit!(6)" => 6 }
      .each do |ending, status|
        FileUtils.rm_f(Dir["#{folder}/*"])
        File.write(path("hook.rb"), "Slow = Struct.new(:collector) { def enable = nil; " \
                                    "def disable = ($writing << true; sleep 0.2) }; " \
                                    "$writing = Queue.new")
        program = "#{PARTS}; trap('INT', 'DEFAULT'); trap('TERM') { exit 4 }; " \
                  "trap('HUP') { exit!(5) }; Thread.new { $writing.pop; #{ending} }; before"
        env = { "VERNIER_OUTPUT" => "p.json", "VERNIER_HOOKS" => "Slow" }
        outcome = run_ruby("-r./hook", "-rvernier_rs/autorun", "-e", program, env:)

        assert_profile_of "Object#before", path("p.json")
        assert_includes [status, 0], outcome.status.exitstatus if status
      end
  end

  def test_the_writer_is_not_in_the_profile
    succeeded(autorun("before", output: "p.json"))

    assert_equal 1, load("p.json").threads.size
  end

  def test_a_profile_whose_folder_has_gone_goes_to_the_temporary_one
    Dir.mkdir(path("gone"))
    program = "ENV['TMPDIR'] = Dir.pwd; Dir.rmdir('gone'); before"
    outcome = succeeded(autorun(program, output: "gone/p.json", quiet: 1))

    assert_profile_of "Object#before", outcome.err[/the profile is in (.*) instead/, 1]
  end

  def test_it_loads_no_gem
    listing = "at_exit { puts $LOADED_FEATURES, Gem.loaded_specs.keys }"
    env = { "VERNIER_HOOKS" => "rails,memory_usage", "VERNIER_METADATA" => '{"a":1}',
            "VERNIER_OUTPUT" => "p.html" }
    with, without = ["require 'vernier_rs/autorun'", ""].map do |program|
      succeeded(run_ruby("-e", listing, "-e", program, env:)).out.lines
    end
    others = (with - without).reject { _1.start_with?("#{ROOT}/lib/") }
    names = others.map { File.basename(_1, ".*") }

    assert_equal capable?(:object_sizes) ? [] : %w[objspace], names
  end

  private

  def autorun(program, settings = {})
    env = settings.to_h { |name, value| ["VERNIER_#{name.upcase}", value.to_s] }
    run_ruby("-rvernier_rs/autorun", "-e", "#{PARTS}; #{program}", env:)
  end

  def load(name) = VernierRs::Result.load(path(name))

  def parts_by_file(parts = %w[before after])
    Dir.children(folder).to_h do |name|
      [name.sub(/\d+/, "N"), parts.select { seconds_in(load(name), "Object##{_1}").positive? }]
    end
  end
end
