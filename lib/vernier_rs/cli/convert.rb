# frozen_string_literal: true

require_relative "reading"

module VernierRs
  module CLI
    # <tt>vernier-rs merge</tt>.
    class Merge < Reading
      PURPOSE = "Join many processes' profiles into one"
      SYNOPSIS = "merge [flags] FILE... --output FILE"

      private

      def define_flags
        flag("-o", "--output FILE", "Where to write it, or - for standard output")
        choice("--format NAME", Format::ALL.map(&:name),
               "Instead of what the output's extension says:")
        define_filter_flags
      end

      def perform(files)
        raise Misuse, "there is no file to read" if files.empty?
        raise Misuse, "there is no output to write" unless settings[:output]

        destination = choose_destination(settings[:output])
        Progress.show do |progress|
          write(with_query(progress) { _1.result(files) }, destination, progress)
        end
        0
      end

      def choose_destination(output)
        return Destination.for($stdout.binmode, settings[:format]) if output == "-"

        unless settings[:format] || Format.for_path(output, default: nil)
          raise Misuse,
                "#{output.inspect} has no extension that says its format; add one, or --format"
        end

        Destination.for(output, settings[:format])
      end

      def write(result, destination, progress)
        progress.step("Writing #{settings[:output]}")
        destination.save(result)
      rescue Error => e
        raise unless e.cause.is_a?(Errno::EPIPE)
      end
    end

    # <tt>vernier-rs convert</tt>: a merge of one.
    class Convert < Merge
      PURPOSE = "Write a profile in another format"
      SYNOPSIS = "convert [flags] FILE OUTPUT"

      private

      def perform(files)
        settings[:output] ||= files.size == 2 ? files.pop : ("-" if settings[:format])
        raise Misuse, "convert reads one file; merge reads several" if files.size > 1

        super
      end
    end
  end
end
