# frozen_string_literal: true

require_relative "../check"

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
        naming_errors(name) { yield bytes_of(source, limit) }
      end

      private

      def describe(source)
        return "standard input" if source.equal?($stdin)
        return source.inspect if source.respond_to?(:read)

        Check.refuse("the profile", source, "a path or an IO")
      end

      def naming_errors(name)
        yield
      rescue OutOfMemoryError, NoMemoryError
        raise Error, "can't read #{name}: out of memory", cause: nil
      rescue Error => e
        raise Error, "#{name} #{e.message}", cause: nil
      rescue SystemCallError, IOError => e
        raise Error, "can't read #{name}: #{e.is_a?(IOError) ? e.message : e.class.new.message}"
      end

      def bytes_of(source, limit)
        return File.open(source, "rb") { |file| bytes_of(file, limit) } if Check.path?(source)

        size = source.is_a?(IO) && source.stat.file? ? source.stat.size - source.pos : 0
        refuse_size(limit) if size > limit
        bytes = String.new(capacity: size.clamp(0..))
        while (chunk = source.read(CHUNK))
          bytes << chunk.b
          refuse_size(limit) if bytes.bytesize > limit
        end
        bytes
      end

      def refuse_size(limit) = raise(Error, "is too large: it is past the limit of #{limit} bytes")
    end
  end
  private_constant :Source
end
