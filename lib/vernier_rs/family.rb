# frozen_string_literal: true

require_relative "threads"

module VernierRs
  # The threads of a collector with <tt>threads: :current</tt>. While it records, the extension
  # keeps them, and adds those that they start. This keeps them over a pause.
  class Family
    def initialize(recorder)
      @recorder = recorder
      @members = nil
    end

    # Who to begin or resume with.
    def members = @members = (@members || [Thread.current]).select(&:alive?)

    # Takes effect at the next start or resume.
    def add(*threads) = @members = [*@members] | threads

    def remember = add(*Thread.list.select { |thread| @recorder.covers?(thread) })

    # Whether a marker that the caller adds for that thread belongs in the profile.
    def concerned?(object_id)
      return member?(Thread.current) if object_id == Threads.current_id

      member?(Thread.current) ||
        Thread.list.any? { |thread| thread.__id__ == object_id && member?(thread) }
    end

    private

    def member?(thread) = @recorder.covers?(thread) || @members.nil? || @members.include?(thread)
  end
  private_constant :Family
end
