# frozen_string_literal: true

module VernierRs
  module Autorun
    # Puts a process's profile in the spool, in its file, or failing those anywhere, and says where.
    class Saver
      def initialize(files, spool, announcer)
        @files = files
        @spool = spool
        @announcer = announcer
      end

      # The block gives the Result.
      def call(&)
        result = read(&)
        return if result.nil? || @spool&.add(result)

        is_first = @files.owner?
        path = write(result)
        unless path
          return @announcer.complain("the profile is in #{@files.write_elsewhere(result)} instead")
        end

        if is_first
          @announcer.summarize(result, path, @files.format)
        else
          @announcer.say("wrote #{path}")
        end
      end

      private

      # A profile that is incomplete is saved all the same.
      def read
        yield
      rescue Error => e
        @announcer.complain(e.message)
        e.result
      end

      def write(result)
        @files.write(result)
      rescue StandardError => e
        @announcer.complain(e.message)
      end
    end
  end
end
