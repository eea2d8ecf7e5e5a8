# frozen_string_literal: true

require "fileutils"
require "rbconfig"
require "tmpdir"

# Builds the extension for the running Ruby. Both `gem install` and `rake compile` use it.
module CargoBuild
  ROOT = File.expand_path("../..", __dir__)
  LIBRARY =
    "vernier_rs/#{RUBY_VERSION[/\A\d+\.\d+/]}/vernier_rs.#{RbConfig::CONFIG["DLEXT"]}".freeze

  OLD_RUBY = "vernier_rs needs CRuby 3.3.4 or later, and this is #{RUBY_ENGINE} #{RUBY_VERSION}."
             .freeze

  NO_CARGO = <<~TEXT
    vernier_rs is written in Rust, and `cargo` isn't on the PATH.
    Install Rust 1.88 or later from https://rustup.rs, then try again.
  TEXT

  NO_LIBCLANG = <<~TEXT
    vernier_rs needs a recent libclang to read Ruby's headers, and found none that works.
      Debian, Ubuntu:  apt-get install libclang1-19 libclang-common-19-dev
      Fedora:          dnf install clang-devel
      Alpine:          apk add clang-libclang clang-headers
      macOS:           xcode-select --install
    If it is installed somewhere unusual, set LIBCLANG_PATH to its folder.
  TEXT

  class << self
    def check_requirements
      abort OLD_RUBY unless supported_ruby?
      abort NO_CARGO unless system(cargo, "--version", out: File::NULL)
    end

    # Without RUBY, cargo would reuse what it built for another version. For musl, Rust links
    # statically unless it is told not to, and then can't make a library.
    def environment
      flags = "#{ENV.fetch("RUSTFLAGS", nil)} -C target-feature=-crt-static".lstrip
      { "RUBY" => RbConfig.ruby, "RUSTFLAGS" => (flags if RUBY_PLATFORM.include?("musl")) }.compact
    end

    # The build folder takes hundreds of megabytes, so it is kept only if the user names one.
    def with_target(&)
      chosen = ENV.fetch("CARGO_TARGET_DIR", "")
      chosen.empty? ? Dir.mktmpdir(&) : yield(File.expand_path(chosen, ROOT))
    end

    # Builds in +target+, and puts the library under the load path +folder+.
    def install(target:, folder:)
      check_requirements
      compile(target)
      built = Dir.glob("release/libvernier_rs.{so,dylib}", base: target).first
      library = File.join(folder, LIBRARY)
      FileUtils.mkdir_p(File.dirname(library))
      # A process that has the old library loaded must keep it, so the file is replaced whole.
      FileUtils.cp(File.join(target, built), "#{library}.new")
      File.rename("#{library}.new", library)
    end

    private

    def supported_ruby?
      version = RUBY_VERSION.split(".").map(&:to_i)
      RUBY_ENGINE == "ruby" && ([3, 3, 4]..).cover?(version)
    end

    def cargo = ENV.fetch("CARGO", "cargo")

    def compile(target)
      command = [cargo, "build", "--release", "--locked", "--package", "vernier_rs",
                 "--target-dir", target]
      log = IO.popen(environment, command, chdir: ROOT, err: %i[child out]) do |output|
        output.each_line.map { |line| line.tap { $stderr.print(line) }.b }.join
      end
      return if Process.last_status.success?

      lacks_libclang =
        log.match?(/Unable to find libclang|'(stdckdint|stddef|stdarg)\.h' file not found/)
      failure = "cargo couldn't build vernier_rs; its output is above."
      abort "\n#{lacks_libclang ? NO_LIBCLANG : failure}"
    end
  end
end
