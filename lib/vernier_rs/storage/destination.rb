# frozen_string_literal: true

require_relative "../check"
require_relative "format"

module VernierRs
  # Where a profile goes. The place is checked at once, so that a mistake costs no work.
  class Destination
    # Without a +format+, a path's extension decides.
    def self.for(out, format = nil)
      format &&= Format.named(format)
      is_stream = out.respond_to?(:write) && !Check.pathname?(out)
      return Stream.new(out, format || Format::DEFAULT) if is_stream
      return Path.new(out, format) if out.is_a?(String) || out.respond_to?(:to_path)

      Check.refuse(:out, out, "a path or an IO")
    end

    # Whether a second profile takes the place of the first.
    def replaceable? = false

    # A failure is an Error that has the result. A NewFile returns its path.
    def save(result)
      write(result)
    rescue StandardError, NoMemoryError => e
      raise Error.new("can't write the profile to #{self}: #{e.message}", result:)
    end

    private

    # A reader that has stalled must not make the program deaf to Ctrl-C and Timeout.
    def interruptibly(&) = Native.masking({ Object => :on_blocking }, &)

    def write_to_stream(io, bytes)
      refuse_past_size_limit(io.to_io, bytes.bytesize) if io.respond_to?(:to_io)
      io.write(bytes)
      io.flush if io.respond_to?(:flush)
    end

    # The write itself would kill the process, with SIGXFSZ.
    def refuse_past_size_limit(io, size)
      limit, = Process.getrlimit(:FSIZE)
      return if limit == Process::RLIM_INFINITY || !io.stat.file?

      raise Errno::EFBIG if [io.pos, io.stat.size].max + size > limit
    end

    # An IO, or anything else with a +write+ method. It is left open.
    class Stream < Destination
      def initialize(io, format)
        super()
        @io = io
        @format = format
        raise IOError, "closed stream" if io.respond_to?(:closed?) && io.closed?

        io.syswrite("") if io.is_a?(File) && io.flush.stat.file?
      rescue IOError => e
        raise OptionError.new(:out, "open for writing", "#{io.inspect}: #{e.message}")
      end

      def to_s = @io.inspect

      private

      def write(result)
        bytes = Native.render(result, @format.name, @format.always_gzipped?)
        interruptibly { write_to_stream(@io, bytes) }
      end
    end

    # A file name, resolved at once, so that a later +chdir+ doesn't move it.
    class Path < Destination
      DESCRIPTOR = %r{\A/dev/(std(out|err)\z|fd/)|\A/proc/}

      def initialize(path, format)
        super()
        @path = File.absolute_path(path)
        @format = format || Format.for_path(@path)
        @gzip = @format.gzipped_at?(@path)
        problem = File.path(path).b.end_with?("/") ? "it names a folder" : find_problem
        refuse("#{self}: #{problem}") if problem
      rescue SystemCallError => e
        refuse("#{path.inspect}: #{e.message}")
      end

      def to_s = @path.inspect

      # A pipe, a device, or a name for an open descriptor.
      def special? = DESCRIPTOR.match?(@path.b) || (File.exist?(@path) && !File.file?(@path))

      def replaceable? = !special?

      # Writes text in place of a profile, as safely.
      def write_text(text) = special? ? append(text) : Native.write_text(text, target)

      private

      def write(result)
        return append(Native.render(result, @format.name, @gzip)) if special?

        Native.write_result(result, target, @format.name, @gzip, nil)
      end

      # For the extension's atomic writer. It replaces the file that a link points to.
      def target = [File.realdirpath(@path), "", true, false, false]

      def append(bytes)
        interruptibly { File.open(@path, "ab") { |file| write_to_stream(file, bytes) } }
      end

      def refuse(got) = raise(OptionError.new(:out, "a file that can be written", got))

      def find_problem
        return "it is a folder" if File.directory?(@path)
        return ("it is read-only" unless File.writable?(@path)) if File.exist?(@path)

        folder = File.dirname(@path)
        return "there is no folder #{folder.inspect}" unless File.directory?(folder)

        "its folder is read-only" unless File.writable?(File.dirname(File.realdirpath(@path)))
      end
    end

    # A file that the gem names. If the name is taken, even during the write, it gets a number.
    class NewFile < Destination
      def initialize(path, format, is_private: false)
        super()
        @path = path
        @format = format || Format.for_path(path)
        @is_private = is_private
      end

      def to_s = @path.inspect

      private

      def write(result)
        target = [*Format.split(@path), false, false, @is_private]
        Native.write_result(result, target, @format.name, @format.gzipped_at?(@path), nil)
              .force_encoding(@path.encoding)
      end
    end
  end
  private_constant :Destination
end
