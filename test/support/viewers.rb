# frozen_string_literal: true

# Reads our files with other people's programs.
module Viewers
  # Yields a way to ask the Firefox Profiler's own loader about a file.
  def viewing(file)
    need_npm_packages
    env = { "PROFILER_CLI_SESSION_DIR" => path("viewer") }
    attempt = ->(*words) { run_command("profiler-cli", *words, "--session", "test", env:) }
    loading = attempt.call("load", file)
    # It gives its daemon half a second to start, which a busy machine needs more than.
    is_slow = loading.err.include?("did not become ready")
    if is_slow
      120.times.find { sleep(0.5) && attempt.call("thread", "list").status.success? }
    else
      succeeded(loading)
    end
    yield ->(*words) { succeeded(attempt.call(*words)).out }
  ensure
    run_command("profiler-cli", "stop", "--all", env:) if env
  end

  def pprof(*arguments)
    succeeded(run_command("go", "tool", "pprof", "-symbolize=none", *arguments)).out
  end

  # The total that pprof finds, in nanoseconds, bytes or a count, of the samples that pass its
  # flags.
  def pprof_total(file, *flags)
    Integer(pprof("-top", "-nodefraction=0", *flags, file)[/accounting for (\d+)/, 1])
  end

  # Runs JavaScript that has Playwright's +page+, and returns its value. Any error on the page, any
  # dialog and any request for more than a local file is a failure.
  def browse(script)
    need_npm_packages
    need("chromium")
    JSON.parse(succeeded(run_command("node", "#{__dir__}/browse.js", script)).out)
  end

  # By file, the weight that speedscope finds under each frame's name, and under :all.
  def speedscope(*files)
    browse(<<~JS).map { |document| speedscope_weights(document) }
      const documents = [];
      for (const file of #{files.to_json}) {
        await page.goto("file://" + require.resolve("speedscope/dist/release/index.html"));
        await page.locator("input[type=file]").first().setInputFiles(file);
        const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export").click()]);
        documents.push(JSON.parse(require("fs").readFileSync(await download.path(), "utf8")));
      }
      return documents;
    JS
  end

  private

  def speedscope_weights(document)
    names = document.dig("shared", "frames").map { |frame| frame["name"] }
    open = []
    events = document.dig("profiles", 0, "events")
    events.each_cons(2).with_object(Hash.new(0)) do |(event, following), weights|
      event["type"] == "O" ? open.push(names[event["frame"]]) : open.pop
      [*open.uniq, *(:all if open.any?)].each do |name|
        weights[name] += following["at"] - event["at"]
      end
    end
  end
end
