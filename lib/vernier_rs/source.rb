# frozen_string_literal: true

require_relative "check"

module VernierRs
  # A file that a profile is read from.
  module Source
    LIMIT = 1 << 30
    CHUNK = 1 << 20

    class << self
      # Yields the bytes of a path or an IO. Any Error, the block's too, names the file.
      def read(source, limit)
        Check.count(:max_bytes, limit, 1..(2**62), "bytes")
        name = Check.path?(source) ? File.path(source).inspect : describe(source)
        explaining(name) { yield bytes_of(source, limit) }
      end

      private

      def describe(source)
        return "standard input" if source.equal?($stdin)

        if source.respond_to?(:read)
          source.inspect
        else
          Check.refuse("the profile", source, "a path or an IO")
        end
      end

      def explaining(name)
        yield
      rescue Error => e
        raise Error, "#{name} #{e.message}", cause: nil
      rescue SystemCallError, IOError => e
        raise Error, "can't read #{name}: #{e.is_a?(IOError) ? e.message : e.class.new.message}"
      end

      # Stops once it is past the limit, which the reader then reports.
      def bytes_of(source, limit)
        return File.open(source, "rb") { |file| bytes_of(file, limit) } if Check.path?(source)

        bytes = String.new
        while bytes.bytesize <= limit && (chunk = source.read(CHUNK))
          bytes << chunk.b
        end
        bytes
      end
    end
  end
  private_constant :Source
end
