# frozen_string_literal: true

require "fileutils"
require "json"
require "minitest/autorun"
require "net/http"
require "open3"
require "tmpdir"

# Runs the shop's servers on loopback. bin/shop has set them up, and started Redis.
class ShopTest < Minitest::Test
  TIMEOUT = 180

  def setup = @folder = Dir.mktmpdir

  def teardown = FileUtils.rm_rf(@folder)

  private

  def path(name) = File.join(@folder, name)

  def succeed(*command, **options)
    out, err, status = Open3.capture3(*command, **options)

    assert_predicate status, :success?, err
    out
  end

  def view(*arguments)
    JSON.parse(succeed("vernier-rs", "view", "--json", *arguments, chdir: @folder))
  end

  def with_puma(*prefix)
    @port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
    env = { "PORT" => @port.to_s, "WEB_CONCURRENCY" => "1" }
          .merge(prefix.first.is_a?(Hash) ? prefix.shift : {})
    running(env, *prefix, "bundle", "exec", "puma") do
      await { File.read(path("log")).scan("booted in").size == Integer(env["WEB_CONCURRENCY"]) }
      await { File.read(path("log")).include?("Ctrl-C") }
      yield
    end
  end

  # Until it has run an ArchiveJob, and then the block.
  def with_sidekiq(*prefix)
    archive = File.join(ENV.fetch("SHOP_DATA"), "archive.gz")
    FileUtils.rm_f(archive)
    running(*prefix, "bundle", "exec", "sidekiq") do
      await { File.exist?(archive) }
      yield if block_given?
    end
  end

  def running(*command)
    @server = Process.detach(spawn(*command, %i[out err] => [path("log"), "w"], pgroup: true))
    yield
  ensure
    Process.kill(:TERM, @server.pid) if @server.alive?
    @server.join(TIMEOUT) ||
      (Process.kill(:KILL, -@server.pid) && flunk("it didn't stop:\n#{File.read(path("log"))}"))
  end

  def await
    (TIMEOUT * 20).times { yield ? (return true) : @server.join(0.05) && break }
    flunk "it never happened:\n#{File.read(path("log"))}"
  end

  def get(target)
    response = Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(target) }

    assert_kind_of Net::HTTPSuccess, response
    response.body
  end

  def download(target, name) = File.binwrite(path(name), get(target))
end
