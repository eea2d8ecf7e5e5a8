# frozen_string_literal: true

require_relative "../middleware"
require_relative "../storage/bound"

module VernierRs
  # The Railtie's +output_dir+: the periods in it, its +heap+, +malloc+ and +slow+ folders, and one
  # bound for them all.
  class OutputDir
    SETTING = "config.vernier_rs.output_dir"
    PERIOD_NAME = "%{pid}-%{isotime}.json.gz"
    FILE_NAMES = { "." => PERIOD_NAME, "heap" => PERIOD_NAME, "malloc" => PERIOD_NAME,
                   "slow" => Middleware.const_get(:FlightRecorder)::FILE_NAME }.freeze

    attr_reader :bound

    def initialize(path, keep_bytes, log)
      @path = path
      @log = log
      @bound = Bound.new(keep_bytes, setting: SETTING)
      # A folder that this deploy doesn't write to may hold an earlier one's files.
      FILE_NAMES.each { |folder, name| @bound.cover(File.absolute_path("#{folder}/#{name}", path)) }
      @is_writable = usable?(path)
    end

    # The path of one of the folders. Nil if that can't be written, which is logged once.
    def folder(name)
      path = File.absolute_path(name, @path)
      path if @is_writable && usable?(path)
    end

    private

    def usable?(path)
      return true if Check.writable_folder?(path)

      @log.warn("#{SETTING} can't be written, so no profile is saved in #{path.inspect}")
      false
    end
  end
  private_constant :OutputDir
end
