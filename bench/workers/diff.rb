# frozen_string_literal: true

# ruby diff.rb TRIALS RIVALS: prints, for each trial, whether identical code failed, and whether a
# slowdown of a tenth failed and was named. Each rival is a process that keeps a core busy.

require "json"
require "open3"
require "tmpdir"
require "vernier_rs"
require_relative "../support/work"

# The application. Each of its ten pages takes a tenth of the time.
module Site
  PAGES = Array.new(10) { :"page#{_1}" }.freeze
  MARKDOWN = Bench::Work::MARKDOWN.lines.first(4).join.freeze
  XML = "<shop>#{Bench::Work::ITEMS[%r{\A(.*?</item>){15}}]}</shop>".freeze

  PAGES.each do |page|
    module_eval(<<~RUBY, __FILE__, __LINE__ + 1)
      # def self.page0 = [RDoc::Markdown.parse(MARKDOWN), REXML::Document.new(XML).to_s]
      def self.#{page} = [RDoc::Markdown.parse(MARKDOWN), REXML::Document.new(XML).to_s]
    RUBY
  end
end

trials, rivals = ARGV.map { Integer(_1) }
command = [RbConfig.ruby, File.expand_path("../../exe/vernier-rs", __dir__), "diff"]
rounds = (0.6 / Array.new(20) { Bench::Work.timed { Site::PAGES.each { Site.send(_1) } } }.min).ceil
busy = Array.new(rivals) { spawn("while :; do :; done") }
at_exit { busy.each { Process.kill(:KILL, _1) } }

outcomes = Array.new(trials) do |trial|
  slow = Site::PAGES[trial % 10]
  Dir.mktmpdir do |folder|
    before, same, slower = [[], [], [slow]].each_with_index.map do |extra, side|
      Array.new(3) do |run|
        out = "#{folder}/#{side}-#{run}.json"
        Process.wait(fork do
          VernierRs.profile(out:) { rounds.times { (Site::PAGES + extra).each { Site.send(_1) } } }
          exit!(0)
        end)
        out
      end
    end
    wrong, right = [same, slower].map do |after|
      Open3.capture3(*command, *before, "--vs", *after, "--fail-above", "5")
    end
    [!wrong.last.success?, right.last.exitstatus == 1 && right[1].include?("Site.#{slow} ")]
  end
end
puts JSON.generate(outcomes)
