# frozen_string_literal: true

require_relative "reading"

module VernierRs
  module CLI
    # <tt>vernier-rs open</tt>. Several files are merged first.
    class Open < Reading
      PURPOSE = "Explore a profile in the browser"
      SYNOPSIS = "open [flags] FILE..."

      FIREFOX = "https://profiler.firefox.com"
      # Seconds. An opener that is still running by then is the browser itself.
      OPENER_TIMEOUT = 2

      private

      def define_flags
        flag("--firefox", "In the Firefox Profiler, which fetches it from this machine")
        flag("--[no-]browser", "Start the browser, or only print the address")
        define_filter_flags
      end

      def perform(files)
        raise Misuse, "open needs a file" if files.empty?

        require "erb"
        settings[:firefox] ? open_in_firefox(files) : open_page(files)
        0
      end

      # The browser reads it after this process has ended, so it stays, in a private folder.
      def open_page(files)
        require "tmpdir"
        page = Progress.show { |progress| with_query(progress) { _1.page(files) } }
        name = Format.split(File.basename(files.first)).first.scrub.gsub(/[^\w.-]+/, "_")
        path = File.absolute_path("#{name[0, 100]}.html", Dir.mktmpdir("vernier_rs"))
        write_page(path, page)
        visit("file://#{path.b.split("/").map { ERB::Util.url_encode(_1) }.join("/")}")
      end

      def open_in_firefox(files)
        require_relative "one_file_server"
        result = Progress.show { |progress| with_query(progress) { _1.result(files) } }
        server = OneFileServer.new(result.to_firefox(gzip: true), origin: FIREFOX)
        visit("#{FIREFOX}/from-url/#{ERB::Util.url_encode(server.url)}")
        CLI.complain("waiting for the Firefox Profiler to fetch the profile; Ctrl-C gives up")
        server.serve
      end

      def visit(address)
        show("#{address}\n")
        return if settings[:browser] == false || start_browser(address)

        CLI.complain("no browser could be started, so open that address yourself")
      end

      def start_browser(address)
        command = opener or return false
        pid = spawn(*command, address, %i[in out err] => File::NULL, pgroup: true)
        waiter = Process.detach(pid)
        waiter.join(OPENER_TIMEOUT) ? waiter.value.success? : true
      rescue SystemCallError
        false
      end

      # Without a display, xdg-open would start a browser in this terminal, with no JavaScript.
      def opener
        require "shellwords"
        chosen = ENV.fetch("BROWSER", "").shellsplit
        return chosen if chosen.any?
        return %w[open] if RUBY_PLATFORM.include?("darwin")

        %w[xdg-open] if ENV.values_at("DISPLAY", "WAYLAND_DISPLAY").any? { _1 && !_1.empty? }
      end
    end
  end
end
