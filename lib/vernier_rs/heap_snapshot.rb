# frozen_string_literal: true

require_relative "check"
require_relative "release"
require_relative "result"
require_relative "roots"
require_relative "runtime/threads"
require_relative "runtime/vm_check"

module VernierRs
  # Checks what VernierRs.heap_snapshot needs, and writes its result. The extension does the rest.
  module HeapSnapshot
    # The nanoseconds that the child may take, beside some for each object.
    PATIENCE = 30_000_000_000

    class << self
      def take(out:, format:, metadata:)
        destination = out && Destination.for(out, format)
        arguments = [Check.table(:metadata, metadata || {}), { release: Release.current }.compact]
        VmCheck.before_start
        roots = Roots.describe(Roots.working_directory)
        threads = Threads.all.flat_map { |thread| [thread, name_of(thread)] }
        # The child would find a lock of theirs held for ever.
        raise Error, "can't take a heap snapshot while another Ractor runs" if Ractor.count > 1

        Native.heap_snapshot(roots, threads, PATIENCE, arguments).tap { destination&.save(_1) }
      end

      private

      def name_of(thread)
        _, name, is_main = Threads.describe(thread)
        is_main ? "main" : name
      end
    end
  end
  private_constant :HeapSnapshot
end
