# frozen_string_literal: true

require "etc"
require "open3"

# One PostgreSQL for all the tests, on a Unix socket in a private folder, started at first use.
module Postgres
  # Debian keeps the server's programs off the PATH.
  FOLDERS = [*ENV.fetch("PATH").split(":"), *Dir.glob("/usr/lib/postgresql/*/bin").reverse].freeze
  PROGRAMS = %w[initdb pg_ctl createdb].freeze

  class << self
    def programs
      FOLDERS.find { |folder| PROGRAMS.all? { |name| File.executable?("#{folder}/#{name}") } }
    end

    def new_database
      @folder ||= start
      name = "test_#{@databases += 1}"
      run(@folder, "createdb", "--host", @folder, "--username", "postgres", name)
      "postgres:///#{name}?host=#{@folder}&user=postgres"
    end

    private

    # The folder is in /tmp, since a socket's path must be short.
    def start
      @databases = 0
      folder = Dir.mktmpdir("postgres", "/tmp")
      FileUtils.chown(*account.values, folder) if Process.euid.zero?
      run(folder, "initdb", *%w[--no-sync --no-locale -E UTF8 -A trust -U postgres data])
      run(folder, "pg_ctl", *%w[start -D data -l log -o], "-F -h '' -k #{folder}")
      Minitest.after_run do
        run(folder, "pg_ctl", *%w[stop -D data -m immediate])
        FileUtils.rm_rf(folder)
      end
      folder
    end

    def run(folder, program, *arguments)
      output, status =
        Open3.capture2e("#{programs}/#{program}", *arguments, chdir: folder, **account)
      raise "#{program} failed: #{output}" unless status.success?
    end

    # PostgreSQL refuses to run as root.
    def account = Process.euid.zero? ? Etc.getpwnam("nobody").to_h.slice(:uid, :gid) : {}
  end
end
