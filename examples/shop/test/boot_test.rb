# frozen_string_literal: true

require_relative "shop_test"
require_relative "../../../lib/vernier_rs"

# Boots small Rails applications, each with settings of its own.
class RailtieBootTest < ShopTest
  LIB = File.expand_path("../../../lib", __dir__)
  APPLICATION = <<~RUBY
    require "logger"
    require "rails"
    require "action_controller/railtie"
    require "vernier_rs/rails"
    class App < Rails::Application
      config.root = Dir.pwd
      config.eager_load = false
      config.secret_key_base = "x" * 40
      config.logger = Logger.new($stderr, formatter: ->(*, line) { "log: \#{line}\\n" })
      config.log_level = :warn
      routes.append { root to: ->(env) { sleep(env["QUERY_STRING"].empty? ? 0.03 : 1) && [200, {}, []] } }
    end
    def get = Rack::MockRequest.new(App).get("/").status == 200 || abort("the request failed")
  RUBY
  LEAK = "Leak = Class.new; KEPT = Array.new(3_000_000) { 2.times { Leak.new } && Leak.new }"

  def test_disabled_it_builds_nothing
    log = run_app(enabled: false, output_dir: "/dev/null/profiles", slower_than: 0.01, listen: true,
                  pyroscope: { url: nil }, sample_rate: 0.1, afterwards: <<~RUBY)
                    App.load_server
                    warn App.middleware.map(&:name).grep(/Vernier/), Thread.list.filter_map(&:name).grep(/vernier/)
                    warn ObjectSpace.each_object(VernierRs::Collector).to_a, $LOADED_FEATURES.grep(%r{vernier_rs/listen})
                  RUBY

    assert_empty log
  end

  def test_a_folder_that_cannot_be_written_is_one_line_and_pushes_go_on
    TCPServer.open("127.0.0.1", 0) do |server|
      pushes = Queue.new
      taker = Thread.new { loop { take_push(server.accept, pushes) } }
      log = run_app(output_dir: "/dev/null/profiles", slower_than: 0.01, sample_rate: 0.1,
                    pyroscope: { url: "http://127.0.0.1:#{server.addr[1]}", app: "shop" })
      taker.kill.join

      assert_one_line(/\Alog: vernier_rs: config.vernier_rs.output_dir can't be written/, log)
      refute_empty pushes
    end
  end

  def test_one_of_its_folders_that_cannot_be_written_leaves_the_others_working
    FileUtils.mkdir_p(path("profiles"))
    File.write(path("profiles/slow"), "")

    assert_one_line(%r{output_dir can't be written.*profiles/slow},
                    run_app(output_dir: "profiles", slower_than: 0.01))
    assert_equal 1, Dir[path("profiles/*.gz")].size
  end

  def test_a_missing_url_is_one_line_and_files_are_written
    [{ url: nil, app: "shop" }, { url: "", app: "shop" }, {}].each_with_index do |pyroscope, index|
      assert_one_line(/config.vernier_rs.pyroscope\[:url\] must be .* nothing is pushed/,
                      run_app(output_dir: "p#{index}", pyroscope:))
      assert_equal 1, Dir[path("p#{index}/*.gz")].size
    end
  end

  def test_slower_than_without_a_folder_is_one_line_even_with_no_logger
    forget_logger = "App.initializer(:forget, before: 'vernier_rs.install') { Rails.logger = nil }"
    log = run_app(slower_than: 0.01, output_dir: "", before: forget_logger, request: false)

    assert_one_line(/\Avernier_rs: config.vernier_rs.slower_than needs .*output_dir/, log)
    assert_empty Dir[path("**/*.gz")]
  end

  def test_a_disk_that_fails_later_is_one_line_and_is_used_again_once_it_works
    log = run_app(output_dir: "disk/p", flush_interval: 0.01, slower_than: 0.01, sample_rate: 0.1,
                  request: false, afterwards: <<~RUBY)
                    File.write("disk", "")
                    20.times { get }
                    File.delete("disk")
                    sleep 0.01 while Dir["disk/p/*.gz"].empty?
                  RUBY

    assert_one_line(/config.vernier_rs.output_dir can't be written: Not a directory/,
                    log.grep_v(/ took |periods behind/))
  end

  def test_one_bound_covers_the_periods_the_heaps_and_the_slow_requests
    names = %w[heap/1-20200101T000000Z.json.gz slow/slow-20200101T000000Z-GET-2.vernier.json.gz
               3-20200101T000000Z.json.gz heap/4-20200101T000000Z.json.gz notes.json.gz]
    names.each_with_index do |name, index|
      FileUtils.mkdir_p(File.dirname(path("p/#{name}")))
      File.open(path("p/#{name}"), "w") { _1.truncate(400_000_000) }
      File.utime(index, index, path("p/#{name}"))
    end
    left = -> { names.select { File.exist?(path("p/#{_1}")) } }

    assert_empty run_app(output_dir: "p")
    assert_equal names.last(3), left.call
    run_app(output_dir: "p", keep_bytes: 500_000_000, slower_than: 0.01)
    assert_equal names.last(2), left.call
  end

  def test_a_bad_value_stops_the_boot_and_is_named
    { keep_bytes: 0, interval: -1, slower_than: "soon", memory: "yes",
      malloc: 1 }.each do |name, value|
      log, = boot(output_dir: "p", name => value)

      assert_match(/config.vernier_rs.#{name} must be/, log)
    end
  end

  def test_memory_samples_allocations_and_the_heap
    run_app(output_dir: "p", memory: true, afterwards: LEAK)

    assert_leak_seen "p", "p/heap"
  end

  def test_the_files_have_the_release
    run_app(output_dir: "p", release: "v7")

    assert_equal "v7", only_result("p").meta[:release]
  end

  def test_malloc_flushes_what_c_code_has
    run_app(output_dir: "p", malloc: true,
            afterwards: "KEPT = Array.new(200) { Zlib::Deflate.new }")

    assert_in_epsilon 53_000_000, only_result("p/malloc").by_class["libz.so.1"][:bytes], 0.3
  end

  def test_rates_that_are_set_win_over_memory
    run_app(output_dir: "a", memory: true, allocation_interval: 700, afterwards: LEAK)
    run_app(output_dir: "b", memory: true, sample_rate: 0.003, duty_cycle: 0.5, afterwards: LEAK)
    fixed = [only_result("a"), only_result("b/heap")]

    assert_equal [700, 0.003], [fixed[0].meta[:allocation_interval], fixed[1].meta[:sample_rate]]
    assert_equal([[1], [1]], fixed.map { _1.main_thread[:allocations][:weights].uniq })
    assert_leak_seen "b", "a/heap"
  end

  def test_the_flushers_recording_serves_a_slow_request_that_outlasts_several_periods
    log = run_app(output_dir: "p", slower_than: 0.5, flush_interval: 0.2, allocation_interval: 1,
                  afterwards: <<~RUBY)
                    Rack::MockRequest.new(App).get("/?nap=1")
                    warn "collectors: \#{ObjectSpace.each_object(VernierRs::Collector).count}"
                  RUBY
    slow = only_result("p/slow")

    assert_includes log, "collectors: 1\n"
    assert_equal [[true], {}], [slow.requests.map { _1[:finished] }, slow.by_class]
    assert_in_delta slow.meta[:user_metadata][:seconds], slow.elapsed_seconds, 0.001
    assert_in_delta slow.elapsed_seconds, slow.main_thread[:weights].sum * 0.01, 0.05
  end

  def test_a_low_threshold_gets_a_recording_of_its_own_with_enough_samples
    run_app(output_dir: "p", slower_than: 0.02)

    assert_equal([10_000, 1000], %w[p p/slow].map { only_result(_1).meta[:interval] })
  end

  private

  def assert_leak_seen(*folders)
    allocated, kept = folders.map { only_result(_1).by_class.fetch("Leak")[:objects] }

    assert_in_delta 9_000_000, allocated, 4_000_000
    assert_in_delta 3_000_000, kept, 1_400_000
  end

  def only_result(name)
    files = Dir[path("#{name}/*.gz")]

    assert_equal 1, files.size
    VernierRs::Result.load(files.first)
  end

  def boot(before: nil, afterwards: nil, request: true, **settings)
    lines = settings.map { |name, value| "App.config.vernier_rs.#{name} = #{value.inspect}" }
    script = [APPLICATION, *lines, before, "App.initialize!", ("get" if request), afterwards]
    Open3.capture2e({ "RAILS_ENV" => "production" }, "timeout", TIMEOUT.to_s, RbConfig.ruby,
                    "-I#{LIB}", "-e", script.join("\n"), chdir: @folder)
  end

  # The lines that it printed.
  def run_app(**options)
    log, status = boot(**options)

    assert_predicate status, :success?, log
    log.lines
  end

  def assert_one_line(pattern, lines)
    assert_equal 1, lines.size, lines.join
    assert_match pattern, lines.first
  end

  def take_push(client, pushes)
    pushes << client.read(client.gets("\r\n\r\n")[/^content-length: (\d+)/i, 1].to_i)
    client.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
  ensure
    client.close
  end
end
