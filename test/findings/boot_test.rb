# frozen_string_literal: true

require "test_helper"

class BootTest < ProfilerTest
  LINE = "puts [1, 2].map { |item| item.to_s * 3 }.inspect if rand > 2\n"
  # What Bootsnap does.
  CACHE = "def (RubyVM::InstructionSequence).load_iseq(path) = compile_file(path)"
  FINISHER = ["Kernel#require;<top (required)>@config/environment.rb:5",
              "Rails::Initializable::Initializer#run@gem:railties-7.2:lib/initializable.rb:32",
              "BasicObject#instance_exec",
              "block in <module:Finisher>@gem:railties-7.2:lib/rails/application/finisher.rb:94"]
             .join(";")

  def write(name, source)
    FileUtils.mkdir_p(File.dirname(path(name)))
    File.write(path(name), source)
  end

  # A gem that takes long to parse, and whose code then runs for a moment.
  def heavy_gem
    write("gems/heavy-1.0/lib/heavy.rb", <<~RUBY)
      sleep 0.005
      def never_called
        #{LINE * 40_000}
      end
    RUBY
    write("gems/heavy-1.0/heavy.gemspec", <<~RUBY)
      Gem::Specification.new("heavy", "1.0") { |spec| spec.summary = "-"; spec.authors = ["-"] }
    RUBY
    "-I#{path("gems/heavy-1.0/lib")}"
  end

  # They too take long to parse, and they run too briefly to be seen.
  def many_gems = 20.times { write("gems/g#{_1}-1.0/lib/g.rb", "def unused\n#{LINE * 6000}end\n") }

  # A share of self time leaves GC out, so the scripts that are judged by one turn it off.
  def shares(result, by)
    report = view_json(result, "--by", by)
    (report["hottest"] || report["requires"]).to_h { _1.values_at("name", "self_share") }
  end

  def test_under_bundler_a_load_is_charged_to_the_gem_that_is_loaded
    heavy_gem
    write("Gemfile", 'gem "heavy", path: "gems/heavy-1.0"')
    result = profile_script("GC.disable; Bundler.require", "-rbundler/setup")

    assert_operator shares(result, "gem")["heavy"], :>, 0.6
    assert_equal "heavy", view_json(result)["boot_gems"].first["name"]
  end

  needs :retained
  def test_a_gems_memory_has_its_compiled_code
    write("gems/wide-1.0/lib/wide.rb", Array.new(5000) { "def wide_#{_1} = [#{_1}, rand]\n" }.join)
    write("gems/data-1.0/lib/data.rb", 'TABLE = "x" * 20_000_000')
    paths = %w[wide data].map { "-I#{path("gems/#{_1}-1.0/lib")}" }
    succeeded(run_script(<<~RUBY, *paths))
      VernierRs.trace_retained(out: "boot.json") { %w[wide data].each { require _1 } }
    RUBY
    result = VernierRs::Result.load(path("boot.json"))

    [view_json(result)["boot_gems"], view_json(result, "--by", "gem")["sites"]].each do |rows|
      assert_equal %w[data wide], rows.first(2).map { _1["name"] }
      assert_operator rows[1]["size"], :>, 2_000_000
    end
  end

  def test_cached_bytecode_has_its_files_too
    result = profile_script("GC.disable; #{CACHE}; require 'heavy'", heavy_gem)

    assert_operator shares(result, "require")["gem:heavy-1.0:lib/heavy.rb"], :>, 0.6
  end

  def test_a_slow_gem
    write("gems/slow-1.0/lib/slow.rb", "sleep 0.4")
    sick, cured = ["require 'slow'", "autoload :Slow, 'slow'"].map do |line|
      profile_script("#{line}; sleep 0.06", "-I#{path("gems/slow-1.0/lib")}")
    end

    assert_match(/require: false/, assert_finds(:slow_boot, sick, /: slow took 4\d\d ms/)[:advice])
    assert_operator cured.elapsed_seconds, :<, sick.elapsed_seconds
    assert_empty cured.findings
  end

  def test_many_files_to_compile
    many_gems
    load_all = 'Dir["gems/*/lib/g.rb"].each { require File.expand_path(_1) }'
    sick = profile_script(load_all)
    Dir[path("gems/*/lib/g.rb")].each do |file|
      File.binwrite("#{file}c", RubyVM::InstructionSequence.compile_file(file).to_binary)
    end
    cured = profile_script(<<~RUBY)
      def (RubyVM::InstructionSequence).load_iseq(path) = load_from_binary(File.binread(path + "c"))
      #{load_all}
    RUBY

    assert_includes assert_finds(:slow_boot, sick, /finding and compiling/)[:advice], "bootsnap"
    assert_operator cpu_seconds(cured), :<, cpu_seconds(sick)
  end

  def test_a_gem_is_not_blamed_for_parsing_the_files_before_it
    many_gems
    write("gems/last-1.0/lib/last.rb", "sleep 0.005")
    result = profile_script('Dir[File.expand_path("gems/*/lib/*.rb")].each { require _1 }')

    assert_finds :slow_boot, result, /finding and compiling/
  end

  def test_a_slow_initializer
    write("config/initializers/rates.rb", "# Rates\nRATES = sleep(0.4)\n")
    write("config/initializers/quick.rb", "def rates = @rates ||= sleep(0.4)\n")
    result = profile_script('Dir["config/initializers/*"].each { load _1 }')
    found = assert_finds(:slow_boot, result, %r{config/initializers/rates.rb took})

    assert_equal ["config/initializers/rates.rb", 2], found.values_at(:file, :line)
    assert_equal "config/initializers/rates.rb", view_json(result)["initializers"].first["name"]
  end

  def test_a_gem_that_the_program_goes_on_to_use_cannot_be_put_off
    write("gems/slow-1.0/lib/slow.rb", "sleep 0.3; def work = sleep(0.05)")

    refute_finds :slow_boot, profile_script("require 'slow'; work", "-Igems/slow-1.0/lib")
  end

  def test_what_a_gems_executable_loads_for_itself_cannot_be_put_off
    %w[rubocop rspec-core].each do |name|
      run = "Kernel#load;<top (required)>@gem:#{name}-1.0:exe/tool:3;Kernel#require"
      own = "#{run};<top (required)>@gem:#{name}-1.0:lib/tool.rb:1"
      other = "#{run};<top (required)>@gem:other-1.0:lib/other.rb:1"

      assert_empty sketched([[own, 900], [other, 900], ["#{own};Kernel#require", 900]]).findings
    end
  end

  def test_a_hook_is_the_cause_and_not_the_initializer_that_calls_it
    hook = "block in <top (required)>@config/initializers/release.rb:2"
    %w[lazy_load_hooks callbacks].each do |file|
      runner = "ActiveSupport#call@gem:activesupport-7.2:lib/active_support/#{file}.rb:9"
      result = sketched([[FINISHER, 100],
                         ["#{FINISHER};#{runner};#{hook};Kernel#`", 1200, :blocked]])
      found = assert_finds(:slow_boot, result, /the block at \S+release.rb:1 took 1.20 s, 92%/)
      rows = view_json(result)["initializers"].map { [File.basename(_1["file"]), _1["took"]] }

      assert_equal ["config/initializers/release.rb", 2], found.values_at(:file, :line)
      assert_equal [["release.rb", 1.2], ["finisher.rb", 0.1]], rows
    end
  end

  def test_a_slow_hook_in_a_long_boot_goes_before_bootsnap
    hook = "#{FINISHER};block in <top (required)>@config/initializers/release.rb:2"
    result = sketched([[FINISHER, 7000], ["#{FINISHER};Kernel#require", 3000], [hook, 1200]])

    assert_finds :slow_boot, result, /release.rb:1 took 1.20 s, 11%/
  end

  def test_an_on_load_block_is_not_charged_to_the_gem_whose_loading_calls_it
    stack = ["<main>@app.rb:1;Kernel#require;<top (required)>@gem:orm-1.0:lib/orm.rb:5",
             "ActiveSupport#call@gem:activesupport-7.2:lib/active_support/lazy_load_hooks.rb:9",
             "Module#class_eval;block in <top (required)>@config/orm.rb:2"].join(";")

    assert_finds :slow_boot, sketched([[stack, 900]]), %r{the block at config/orm.rb:1 took 900 ms}
  end

  def test_a_cache_is_said_to_save_only_a_part_and_none_of_the_gc
    loading = "<main>@app.rb:1;Kernel#require"
    found = assert_finds(:slow_boot, sketched([[loading, 1000], [loading, 200, :gc]]),
                         /took 1.00 s/)

    assert_in_delta 0.5, found[:seconds]
  end

  def test_a_program_that_runs_inside_its_launcher_is_not_booting
    write("exe/tool.rb", "sleep 0.3")
    write("task.rb", "sleep 0.3")

    refute_finds :slow_boot, profile_script("require './exe/tool'; load 'task.rb'")
  end
end
