# frozen_string_literal: true

require_relative "../check"
require_relative "built_in_sink"
require_relative "format"

module VernierRs
  # Writes results to files that a pattern names. It removes only files that it wrote itself.
  class Series
    include BuiltInSink

    FIELD = /%\{(.*?)\}/n
    FIELDS = %w[pid isotime unixtime index].freeze

    def self.pattern?(path) = path.b.match?(FIELD)

    # Whether each of a process's files gets another name.
    def self.varies?(path) = path.b.scan(FIELD).flatten.any? { |field| field != "pid" }

    # +option+ is what the caller calls the pattern. One that +is_named+ may have <tt>%{name}</tt>.
    def initialize(pattern, keep: nil, keep_bytes: nil, format: nil, option: :pattern,
                   is_named: false)
      @keep_bytes = keep_bytes
      @fields = is_named ? [*FIELDS, "name"] : FIELDS
      @pattern = checked(option, pattern)
      @keep = keep && Check.count(:keep, keep, 1..1_000_000, "files")
      @format = format || Format.for_path(@pattern)
      @owner = @pid = Process.pid
      @index = 0
      @written = []
    end

    # Returns the file's path. +replacing+ is an earlier one, to remove.
    def call(result, name: nil, replacing: nil)
      begin_anew unless @pid == Process.pid
      expired = replacing || (@written.first if @keep && @written.size >= @keep)
      gzip = @format.gzipped_at?(@pattern)
      path = Native.write_result(result, target_for(result, name), @format.name, gzip, expired)
      @written = [*@written - [expired, path], path] if @keep
      path
    ensure
      @index += 1
    end

    def to_s = "writing #{@pattern.dup.force_encoding("UTF-8").inspect}"

    private

    def checked(name, pattern)
      is_path = Check.path?(pattern) && !File.path(pattern).b.match?(%r{(\A|/)\z}n)
      Check.refuse(name, pattern, "a file's path") unless is_path
      path = File.absolute_path(pattern).b
      unknown = path.scan(FIELD).flatten - @fields
      if unknown.any?
        Check.refuse(name, pattern,
                     "a path with no field but #{FIELDS.map { "%{#{_1}}" }.join(", ")}")
      end
      return path if writable?(path)

      Check.refuse(name, pattern, "in a folder that can be written or made")
    end

    def writable?(path)
      folder = File.dirname(path)
      File.exist?(folder) ? File.directory?(folder) && File.writable?(folder) : writable?(folder)
    end

    def begin_anew
      @pid = Process.pid
      @index = 0
      @written = []
    end

    # For the extension's atomic writer: the two parts of the name, whether it is the same every
    # time and so replaces the last file, and that folders are created.
    def target_for(result, name)
      time = Time.at(result.end_time / 1_000_000_000).utc
      values = { "pid" => @pid, "index" => @index, "unixtime" => time.to_i,
                 "isotime" => time.strftime("%Y%m%dT%H%M%SZ"), "name" => name }
      stem, extension = Format.split(@pattern.gsub(FIELD) { values.fetch(Regexp.last_match(1)) })
      stem += "-#{@pid}" unless @pid == @owner || @pattern.include?("%{pid}")
      [stem, extension, !Series.varies?(@pattern), true]
    end
  end
  private_constant :Series
end
