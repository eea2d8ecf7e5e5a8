# frozen_string_literal: true

require_relative "check"
require_relative "format"

module VernierRs
  # Where a profile goes. It is checked when it is made, so that a mistake costs no work.
  #
  # Each kind has <tt>write(profile, annotations)</tt>, which takes a Native::Profile.
  module Destination
    # Without a +format+, a path's extension decides.
    def self.for(out, format = nil)
      format &&= Format.named(format)
      if out.respond_to?(:write) && !Check.pathname?(out)
        return Stream.new(out, format || Format::DEFAULT)
      end
      return Path.new(out, format) if out.is_a?(String) || out.respond_to?(:to_path)

      raise ArgumentError, "out must be a path or an IO (got #{out.inspect})"
    end

    # A reader that has stalled must not make the program deaf to Ctrl-C and Timeout.
    def self.interruptibly(&) = Native.masking({ Object => :on_blocking }, &)

    # An IO, or anything else with a +write+ method. It is left open.
    class Stream
      def initialize(io, format)
        @io = io
        @format = format
        raise IOError, "closed stream" if io.respond_to?(:closed?) && io.closed?

        io.syswrite("") if io.is_a?(File) && io.flush.stat.file?
      rescue IOError => e
        raise ArgumentError, "out must be open for writing (got #{io.inspect}: #{e.message})"
      end

      def write(profile, annotations)
        bytes = profile.render(@format.name, annotations, @format.always_gzipped?)
        Destination.interruptibly do
          @io.write(bytes)
          @io.flush if @io.respond_to?(:flush)
        end
      end

      def to_s = @io.inspect
    end

    # A file name, resolved at once, so that a later +chdir+ doesn't move it.
    class Path
      DESCRIPTOR = %r{\A/dev/(std(out|err)\z|fd/)|\A/proc/}

      def initialize(path, format)
        @path = File.absolute_path(path)
        @format = format || Format.for_path(@path)
        @gzip = @format.gzipped_at?(@path)
        problem = File.path(path).b.end_with?("/") ? "it names a folder" : find_problem
        if problem
          raise ArgumentError, "out must be a file that can be written (got #{self}: #{problem})"
        end
      rescue SystemCallError => e
        raise ArgumentError,
              "out must be a file that can be written (got #{path.inspect}: #{e.message})"
      end

      def write(profile, annotations)
        if special?
          bytes = profile.render(@format.name, annotations, @gzip)
          Destination.interruptibly { File.binwrite(@path, bytes, mode: "ab") }
        else
          save(File.realdirpath(@path)) do |file|
            profile.write(file.fileno, @format.name, annotations, @gzip)
          end
        end
      end

      def to_s = @path.inspect

      # A pipe, a device, or a name for an open descriptor.
      def special? = DESCRIPTOR.match?(@path.b) || (File.exist?(@path) && !File.file?(@path))

      private

      def find_problem
        return "it is a folder" if File.directory?(@path)
        return ("it is read-only" unless File.writable?(@path)) if File.exist?(@path)

        folder = File.dirname(@path)
        return "there is no folder #{folder.inspect}" unless File.directory?(folder)

        "its folder is read-only" unless File.writable?(File.dirname(File.realdirpath(@path)))
      end

      # An empty file has nothing to lose, and whoever made it may hold it open, as Tempfile does.
      def save(path, &)
        in_place = File.zero?(path) || (File.exist?(path) && !File.writable?(File.dirname(path)))
        in_place ? fill(path, &) : replace(path, &)
      end

      def fill(path)
        File.open(path, "wb") do |file|
          yield file
        rescue SystemCallError
          file.truncate(0)
          raise
        end
      end

      # Readers see the old file or the whole new one, never a part.
      def replace(path, &)
        clock = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
        draft = File.join(File.dirname(path), ".vernier_rs-#{Process.pid}-#{clock}.tmp")
        File.open(draft, "wbx", File.exist?(path) ? File.stat(path).mode & 0o777 : 0o666, &)
        File.rename(draft, path)
      ensure
        File.unlink(draft) if draft && File.exist?(draft)
      end
    end
  end
  private_constant :Destination
end
