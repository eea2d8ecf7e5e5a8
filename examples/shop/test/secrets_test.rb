# frozen_string_literal: true

require "zlib"
require_relative "shop_test"
require_relative "../../../lib/vernier_rs"
require_relative "../../../test/support/pyroscope_stand_in"

# Plants a secret in every input of a request, and searches all that the profiler puts out.
class SecretsTest < ShopTest
  # A plain word, which no mask can tell from a name.
  SECRET = "marmalade"
  KEPT = ["POST /hello/:name", "visitors/?", "WHERE name = ?"].freeze
  FORMATS = %w[firefox html markdown pprof collapsed cpuprofile].freeze
  PATHS = ["/hello/#{SECRET}?token=#{SECRET}", "/hello/#{SECRET}.#{SECRET}?#{SECRET}",
           "/hello/#{SECRET}?fail=1", "/api/users/#{SECRET}?a", "/#{SECRET}/missing?a"].freeze
  HEADERS = %w[Cookie Authorization Referer User-Agent X-Api-Key].to_h { [_1, "a=#{SECRET}"] }
                                                                 .merge("Accept" => "x/#{SECRET}")

  def test_no_output_has_the_secret
    @outputs = {}
    pyroscope = PyroscopeStandIn.new
    serving(pyroscope) do
      look_at_requests_in_flight
      record { PATHS.each { post(_1) } }
      PATHS.each { profile(_1, "firefox") }
      FORMATS.each { profile(PATHS.first, _1) }
    end
    collect_files
    collect_logs(pyroscope)

    assert_empty(@outputs.select { |name, text| "#{name} #{text.b}".include?(SECRET) }.keys)
    KEPT.each { assert_includes @outputs["recorded.json.gz"], _1 }
  ensure
    pyroscope.close
  end

  private

  def env = { "VERNIER_SOCKET_DIR" => path("sockets"), "HOLDS" => @folder }

  def serving(pyroscope)
    @port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
    settings = { "PROFILES" => path("profiles"), "PYROSCOPE" => pyroscope.url, "SHOP_DATA" => data }
    running(env.merge(settings), *%W[bundle exec puma -C - -b tcp://127.0.0.1:#{@port}],
            "test/secrets.ru") do
      await { File.read(path("log")).include?("Ctrl-C") }
      yield
    end
  end

  # A copy, so that Rails's log has this test's lines alone.
  def data
    FileUtils.cp(Dir[File.join(ENV.fetch("SHOP_DATA"), "shop.sqlite3*")], @folder)
    @folder
  end

  def post(target)
    headers = { **HEADERS, "Content-Type" => "application/x-www-form-urlencoded" }
    Net::HTTP.start("127.0.0.1", @port, nil) { _1.post(target, "password=#{SECRET}", headers) }
  end

  def ask(command, *flags) = succeed(env, "vernier-rs", command, @server.pid.to_s, *flags)

  def look_at_requests_in_flight
    { "router" => [PATHS[0], "(unrouted)"], "action" => [PATHS[0], "/hello/:name"],
      "mounted" => [PATHS[3], "/api"] }.each do |place, (target, route)|
      FileUtils.touch(path(place))
      client = Thread.new { post(target) }
      await { (@outputs["dump at #{place}"] = ask("dump", "--json")).include?("POST #{route}") }
      @outputs["top at #{place}"] = ask("top", "--frames", "1") + ask("dump")
      File.delete(path(place))
      client.join
    end
  end

  def record
    recorder = Thread.new do
      ask("record", "--duration", "8", "--hooks", "rails", "-o", path("recorded.json.gz"))
    end
    yield while recorder.alive?
    recorder.join
  end

  def profile(target, format)
    response = post("#{target}&vernier=1&vernier_format=#{format}")

    assert_equal %w[200 no-store], [response.code, response["cache-control"]]
    @outputs["#{PATHS.index(target)} as #{format}"] = "#{response.to_hash} #{unzip(response.body)}"
  end

  def collect_files
    files = Dir.glob("{recorded.json.gz,profiles/**/*.gz}", base: @folder)

    assert_equal %w[. profiles profiles/slow], files.map { File.dirname(_1) }.uniq.sort
    files.each do |file|
      result = VernierRs::Result.load(path(file))
      @outputs[file] = unzip(File.binread(path(file)))
      FORMATS.each { @outputs["#{file} as #{_1}"] = unzip(result.public_send("to_#{_1}")) }
      @outputs["#{file} in the terminal"] = succeed("vernier-rs", "view", "--requests", path(file))
    end
  end

  # Rails's own lines have the path and the exception's message.
  def collect_logs(pyroscope)
    @outputs["Puma's log"] = File.read(path("log"))
    @outputs["Rails's log"] = File.foreach(path("rails.log")).grep(/vernier_rs: /).join
    @outputs["Pyroscope"] = pyroscope.pushes.inspect

    assert_match(%r{POST /hello/:name took}, @outputs["Rails's log"])
    assert_includes @outputs["Pyroscope"], "/hello/:name"
  end

  def unzip(bytes) = bytes.b.start_with?("\x1f\x8b".b) ? Zlib.gunzip(bytes).b : bytes.b
end
