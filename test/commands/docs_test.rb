# frozen_string_literal: true

require "test_helper"
require "support/pyroscope_stand_in"

# The examples in the docs run, and every link leads somewhere.
# The shop's tests and the installation's have the other commands.
class DocsTest < ProfilerTest
  PAGES = Dir["#{ROOT}/{*,docs/*,bench/README}.md"].to_h do |page|
    [page, File.read(page, encoding: "UTF-8")]
  end.freeze

  # A Gemfile's line, a part of examples/leak.rb, and what needs a whole framework around it.
  EXCERPTS = %r{\A(gem "|def sell|Bench::|r\.get|# config(\.ru|/application|/initializers)|# test/)}

  # What the examples take the reader's application to have.
  APPLICATION = <<~RUBY
    %w[active_job logger rack sidekiq].each { require _1 }
    %i[import work build_order].each do |name|
      Object.define_method(name) { sleep(0.03) && Object.new }
    end
    def serve = VernierRs.with_labels(route: "/orders") { work }
    def tenant = Data.define(:name).new("a tenant")
    def config
      stack = Class.new { def use(kind, **options) = kind.new(nil, **options) }.new
      Data.define(:middleware).new(stack)
    end
    Rails = Data.define(:logger, :application)
                .new(Logger.new($stderr), Data.define(:config).new(config))
    VernierRs.profile(out: "app.json.gz") { work }
  RUBY

  def test_the_ruby_examples_run
    server = PyroscopeStandIn.new
    examples = PAGES.values.flat_map { |text| text.scan(/^```ruby\n(.*?)^```/m).flatten }
                    .grep_v(EXCERPTS).grep_v(impossible)

    assert_operator examples.size, :>, 15
    examples.each do |example|
      env = { "PYROSCOPE_URL" => server.url }
      outcome = run_script("#{APPLICATION}#{example}work", *rails_flags, env:)

      assert outcome.status.success? && !outcome.err.include?("vernier_rs:"),
             "#{example}\n#{outcome.err}"
    end
    refute_empty server.pushes
  ensure
    server.close
  end

  def test_the_commands_run
    commands = PAGES.values.flat_map do |text|
      text.scan(/^```sh\n(.*?)^```/m).flatten.flat_map(&:lines)
    end
    commands = commands.grep(/\A(vernier-rs|ruby|VERNIER_)/).grep_v(impossible)
    %w[app.rb script.rb].each { |name| File.write(path(name), "sleep 0.03") }
    %w[app before after worker-1 worker-2].each do |name|
      VernierRs.profile(out: path("#{name}.json.gz")) { spin 0.03 }
    end
    env = { "PATH" => "#{ROOT}/exe:#{RbConfig::CONFIG["bindir"]}:#{ENV.fetch("PATH")}",
            "RUBYLIB" => "#{ROOT}/lib" }

    assert_operator commands.size, :>, 8
    commands.each { |command| succeeded(run_command("bash", "-c", command, env:)) }
  end

  def test_the_links_lead_somewhere
    PAGES.each do |page, text|
      text.scan(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/) do |file, anchor|
        target = file.empty? ? page : File.expand_path("../#{file}", page)

        assert_path_exists target
        assert_includes anchors(PAGES.fetch(target)), anchor, "in #{page}" if anchor
      end
    end
  end

  private

  # What an example that needs a missing capability has in it.
  def impossible
    signs = { malloc: /mode: :malloc/, heap_snapshot: /heap_snapshot\(|mode.heap|MODE=heap/,
              native_frames: /native: true|--native/, listen: %r{vernier_rs/listen|--listen} }
    Regexp.union(signs.reject { |name, _| capable?(name) }.values)
  end

  def anchors(text)
    text.scan(/^#+ (.*)/).flatten.map { _1.downcase.delete("^a-z0-9 _-").tr(" ", "-") }
  end
end
