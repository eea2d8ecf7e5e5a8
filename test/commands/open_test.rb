# frozen_string_literal: true

require "test_helper"
require "net/http"

class OpenTest < ProfilerTest
  NO_DISPLAY = { "DISPLAY" => nil, "WAYLAND_DISPLAY" => nil, "BROWSER" => nil }.freeze

  def setup
    sketch("a b.json", { "main" => [["sell@shop.rb:2", 40]] })
    sketch("other.json", { "main" => [["count@shop.rb:6", 40]] }, pid: 2)
    FileUtils.mkdir(path("odd #dir"))
  end

  def test_the_browser_gets_a_private_page_of_all_the_files
    File.write(path("browser"), "#!/bin/sh\nprintf %s \"$2\" >opened\n", perm: 0o755)
    env = { "BROWSER" => "./browser --new-tab", "TMPDIR" => path("odd #dir") }
    outcome = succeeded(vernier_rs("open", "a b.json", "other.json", env:))
    address = File.read(path("opened"))
    frames = browse("await page.goto(#{address.to_json});" \
                    "return page.locator('.frame').allTextContents();")

    assert_equal ["#{address}\n", ""], [outcome.out, outcome.err]
    assert_equal %w[all count sell], frames.sort
    assert_equal [0o700], Dir["#{folder}/odd*/*"].map { File.stat(_1).mode & 0o777 }
  end

  def test_without_a_browser_it_prints_the_address
    [nil, "/no/such/browser", "#{RbConfig.ruby} -e abort"].each do |browser|
      command = ["env", "PATH=#{folder}", RbConfig.ruby, "#{ROOT}/exe/vernier-rs"]
      env = { **NO_DISPLAY, "TMPDIR" => folder, "BROWSER" => browser }
      outcome = succeeded(run_command(*command, "open", "a b.json", env:))

      assert_path_exists outcome.out.chomp.delete_prefix("file://")
      assert_match(/open that address yourself/, outcome.err)
    end
  end

  def test_firefox_gets_the_file_once_and_only_with_the_token
    in_background("open", "a b.json", "--firefox", "--no-browser") do |command, output|
      prefix, encoded = output.gets.chomp.split("from-url/")
      url = URI(URI.decode_www_form_component(encoded))
      ask = lambda do |verb, path|
        Net::HTTP.start(url.host, url.port, nil) { _1.send_request(verb, path) }
      end

      assert_equal ["https://profiler.firefox.com/", "127.0.0.1"], [prefix, url.host]
      TCPSocket.open(url.host, url.port) do # one that sends nothing
        assert_equal %w[404 204],
                     [ask["GET", "/profile.json.gz"], ask["OPTIONS", url.path]].map(&:code)
        response = ask["GET", url.path]

        assert_equal "https://profiler.firefox.com", response["access-control-allow-origin"]
        assert_in_delta 0.04,
                        seconds_in(VernierRs::Result.load(StringIO.new(response.body)), "sell")
        assert_predicate command.value, :success?
      end
    end
  end
end
