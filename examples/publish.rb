# frozen_string_literal: true

# Turns this project's manual into HTML on three threads. Try:
#
#   vernier-rs run -- ruby examples/publish.rb

require "rdoc"
require "rdoc/markdown"

def fetch(path)
  sleep 0.02 # as if it came over the network
  File.read(path, encoding: "UTF-8")
end

def render(markdown)
  RDoc::Markdown.parse(markdown).accept(RDoc::Markup::ToHtml.new(RDoc::Options.new))
end

pages = Queue.new(Dir[File.expand_path("../{README.md,docs/*.md}", __dir__)]).close
workers = Array.new(3) do |number|
  Thread.new do
    Thread.current.name = "publisher #{number}"
    paths = Enumerator.produce { pages.pop }.lazy.take_while(&:itself)
    paths.sum { |path| render(fetch(path)).bytesize }
  end
end
puts "Rendered #{workers.sum(&:value)} bytes of HTML."
