# frozen_string_literal: true

require_relative "../check"
require_relative "bound"
require_relative "built_in_sink"
require_relative "format"

module VernierRs
  # Writes results to files that a pattern names. +keep+ counts the files that it wrote itself, and
  # +keep_bytes+ all those that match the pattern.
  class Series
    include BuiltInSink

    FIELD = /%\{(.*?)\}/n
    FIELDS = %w[pid isotime unixtime index].freeze

    def self.pattern?(path) = path.b.match?(FIELD)

    # Whether each of a process's files gets another name.
    def self.varies?(path) = path.b.scan(FIELD).flatten.any? { |field| field != "pid" }

    # +option+ is the pattern's name in errors. With +is_named+, the pattern may have
    # <tt>%{name}</tt>. With +is_private+, only their owner may read the files. With +is_compact+,
    # threads share their tables in the Firefox Profiler's format.
    def initialize(pattern, keep: nil, keep_bytes: nil, format: nil, option: :pattern,
                   is_named: false, is_private: false, is_compact: false)
      @fields = is_named ? [*FIELDS, "name"] : FIELDS
      @pattern = checked(option, pattern)
      @keep = keep && Check.count(:keep, keep, 1..1_000_000, "files")
      @bound = Bound.for(keep_bytes, @keep)
      @bound&.cover(@pattern)
      @format = format || Format.for_path(@pattern)
      @writer = is_compact && @format == Format::DEFAULT ? "firefox_shared" : @format.name
      @is_private = is_private
      @owner = Process.pid
      begin_anew
    end

    # Returns the file's path. +replacing+ is an earlier file, to remove.
    def call(result, name: nil, replacing: nil)
      begin_anew unless @pid == Process.pid
      expired = replacing || (@written.first if @keep && @written.size >= @keep)
      @last = write(result, target_for(result, name), expired)
      @written = [*@written - [expired, @last], @last] if @keep
      @last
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
      return path if Check.writable_folder?(File.dirname(path))

      Check.refuse(name, pattern, "in a folder that can be written or made")
    end

    def begin_anew
      @pid = Process.pid
      @index = 0
      @written = []
      @last = nil
    end

    def write(result, target, expired)
      gzip = @format.gzipped_at?(@pattern)
      pruning = @bound ? @bound.pruning(expired) : Bound.removing_only(expired)
      Native.write_result(result, target, @writer, gzip, pruning)
    rescue SystemCallError => e
      raise unless @bound&.setting

      raise Error, "#{@bound.setting} can't be written: #{e.class.new.message}"
    end

    # For the extension's atomic writer: the two parts of the name, whether it replaces a file of
    # that name, that folders are created, and whether it is private.
    def target_for(result, name)
      is_fixed = !Series.varies?(@pattern)
      return [@last, "", true, true, @is_private] if is_fixed && @last

      stem, extension = Format.split(expand(result, name))
      has_pid = @pattern.include?("%{pid}")
      stem += "-#{@pid}" unless has_pid || @pid == @owner
      # A file with this pid in its name may be that of another container's process.
      [stem, extension, is_fixed && !has_pid && @pid == @owner, true, @is_private]
    end

    def expand(result, name)
      time = Time.at(result.end_time / 1_000_000_000).utc
      values = { "pid" => @pid, "index" => @index, "unixtime" => time.to_i,
                 "isotime" => time.strftime("%Y%m%dT%H%M%SZ"), "name" => name }
      @pattern.gsub(FIELD) { values.fetch(Regexp.last_match(1)) }
    end
  end
  private_constant :Series
end
