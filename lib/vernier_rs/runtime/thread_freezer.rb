# frozen_string_literal: true

require_relative "background_thread"

module VernierRs
  # Keeps the program's other threads from running between +exit!+ and the end of the process.
  # Saving a profile releases the GVL, and they would go on as if nothing had happened.
  module ThreadFreezer
    EVENTS = %i[line call return c_call c_return b_call].freeze

    LIBRARY = File.dirname(__dir__).b.freeze

    # Each stops for good at its next line or call. There is no way back.
    def self.freeze_others
      others = Thread.list.grep_v(BackgroundThread) - [Thread.current]
      return if others.empty?

      frozen = others.each_with_object({}.compare_by_identity) { |thread, set| set[thread] = true }
      trace = TracePoint.new(*EVENTS) do |point|
        next unless frozen.key?(Thread.current)

        Native.park_forever unless may_hold_lock?(point.path.to_s.b)
      end
      trace.enable(target_thread: nil)
    end

    # A thread isn't stopped where it may hold a lock that saving needs: the gem's own, or that of
    # Timeout, which Net::HTTP uses. Both call Ruby's built-in methods.
    def self.may_hold_lock?(path)
      path.start_with?("#{LIBRARY}/", "<internal:") || path.end_with?("/timeout.rb")
    end
    private_class_method :may_hold_lock?
  end
  private_constant :ThreadFreezer
end
