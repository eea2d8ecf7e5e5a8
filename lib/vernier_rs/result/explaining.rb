# frozen_string_literal: true

require_relative "../check"

module VernierRs
  # The part of Result that says where the time went. A +thread+ is a Thread, its object_id or its
  # name.
  class Result
    # Seconds running, in GC, computing without the GVL, waiting for the GVL, and blocked. Without a
    # thread, they are summed over all.
    def time_breakdown(thread: nil)
      need_mode("time_breakdown", %i[wall cpu])
      profile.breakdown(thread_ids(thread))
    end

    # Who held the GVL while these threads waited for it, largest first. The stack and the thread
    # are nil for a holder that wasn't recorded.
    def gvl_blame
      need_mode("gvl_blame", %i[wall])
      profile.gvl_blame.each { |row| row[:stack] &&= stack(row[:stack]) }
    end

    # The part of the profile that is on that thread, and has all of those labels.
    def select(thread: nil, labels: nil)
      wanted = Check.table(:labels, labels || {}).map { |name, value| [name.to_s, value&.to_s] }
      narrow(thread_ids: thread_ids(thread), label: wanted)
    end

    private

    # The part that passes a filter of <tt>vernier-rs view</tt>.
    def narrow(**filter)
      Result.__send__(:new, profile.filter(filter), meta[:user_metadata].dup,
                      meta.slice(*SETTINGS), stack_table:)
    end

    def need_mode(method, modes)
      return if modes.include?(meta[:mode])

      raise Error,
            "#{method} needs a profile in #{modes.join(" or ")} mode (this one is #{meta[:mode]})"
    end

    def thread_ids(thread)
      return if thread.nil?

      key = thread.is_a?(Thread) ? thread.object_id : thread
      found = profile.roster.select { |id_and_name| id_and_name.include?(key) }.map(&:first)
      if found.any?
        found
      else
        Check.refuse(:thread, thread, "a Thread of this profile, its object_id or its name")
      end
    end
  end
end
