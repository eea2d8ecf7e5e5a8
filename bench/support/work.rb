# frozen_string_literal: true

require "rdoc"
require "rdoc/markdown"
require "rexml/document"
require_relative "../../test/support/work"

module Bench
  # The code that the workers run.
  module Work
    MARKDOWN = Array.new(6) do |part|
      <<~TEXT
        ## Part #{part}

        Some *emphasis*, some **weight**, `code`, and a [link](https://example.com/#{part}).

        - one item
        - another, with _style_

        > A quotation that runs on for a line or so.

      TEXT
    end.join.freeze

    ITEMS = Array.new(150) do |id|
      %(<item id="#{id}"><name>Item #{id}</name><price>#{id}.50</price></item>)
    end.join.freeze
    XML = "<shop>#{ITEMS}</shop>".freeze

    extend ::Work

    module_function

    def fibonacci(number) = number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2)

    def libraries
      RDoc::Markdown.parse(MARKDOWN)
      REXML::Document.new(XML).get_elements("//price").sum { |price| price.text.to_f }
    end

    # The same on a small part of the text.
    def libraries_briefly
      RDoc::Markdown.parse(MARKDOWN.lines.first(4).join)
      xml = "<shop>#{ITEMS[%r{\A(.*?</item>){15}}]}</shop>"
      REXML::Document.new(xml).get_elements("//price").size
    end

    def exchange(reader, writer)
      writer.write("x")
      reader.read(1)
    end

    # The IO lets go of the GVL, so the other threads find the lock taken.
    def contend(lock, pipe)
      threads = Array.new(4) do
        Thread.new { nested(90) { 2000.times { lock.synchronize { exchange(*pipe) } } } }
      end
      threads.each(&:join)
    end

    # Each task of a pair waits for the other's byte, and then sends its own.
    def converse(pipes)
      Async do |task|
        pipes.each_slice(2) do |there, back|
          [[there, back], [back, there]].each do |(reader, _), (_, writer)|
            task.async { nested(30) { 40.times { exchange(reader, writer) } } }
          end
        end
      end
    end

    # The longest gap that another thread sees between two short sleeps, during the block.
    def longest_pause
      done = false
      longest = 0
      watcher = Thread.new { longest = [longest, timed { sleep 0.0002 }].max until done }
      sleep 0.01
      yield
      done = true
      watcher.join && longest
    end

    def current_core = File.read("/proc/self/stat").split(") ").last.split[36]

    # A VM's cores differ in speed by more than the targets, and a fork tends to keep to one. So the
    # busy threads of all forks get the same core, which the GVL limits them to anyway. The
    # profiler's own threads may run anywhere.
    def pin(thread, core)
      system("taskset", "-pc", core, thread.native_thread_id.to_s, out: File::NULL, exception: true)
    end

    def park(count)
      threads = Array.new(count) { Thread.new { nested(95) { sleep } } }
      Thread.pass until threads.all?(&:stop?)
    end
  end
end
