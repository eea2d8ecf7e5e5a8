# frozen_string_literal: true

require_relative "background_thread"

module VernierRs
  # Answers the extension's questions about threads. It calls Thread's own methods, whatever a
  # subclass has made of them.
  module Threads
    OBJECT_ID, NAME, GROUP, STATUS, NATIVE_ID, TO_S =
      %i[object_id name group status native_thread_id to_s].map { Thread.instance_method(_1) }
    LIST = Thread.method(:list)

    class << self
      # The gem's own too, which Thread.list leaves out.
      def all = LIST.call

      def current_id = OBJECT_ID.bind_call(Thread.current)

      def find(id) = all.find { |thread| OBJECT_ID.bind_call(thread) == id }

      def group_and_name(thread) = [GROUP, NAME].map { _1.bind_call(thread) }

      # Whether Ruby would count the thread towards a deadlock.
      def sleeps_forever?(thread) = TO_S.bind_call(thread).b.end_with?(" sleep_forever>")

      # Whether the thread can run, and its native id. Nil once it has ended.
      def status(thread)
        status = STATUS.bind_call(thread)
        [status == "run", NATIVE_ID.bind_call(thread)] if status
      end

      # The thread's object_id, name, whether it is main, native id, and whether it is the gem's.
      def describe(thread)
        id = OBJECT_ID.bind_call(thread)
        is_main = Thread.main.equal?(thread)
        name = NAME.bind_call(thread)
        if name.nil? || name.empty?
          name = is_main ? $PROGRAM_NAME : "#{block_location(thread)} (#{id})".lstrip
        end
        [id, name, is_main, NATIVE_ID.bind_call(thread), (thread in BackgroundThread)]
      end

      private

      def block_location(thread)
        place = TO_S.bind_call(thread).b[/\A#<.*?:0x\h+@? (.*) \S+>\z/m, 1].to_s
        place.sub(%r{\A.*/gems/}m, "")
      end
    end

    Native.thread_inspector = self
  end
  private_constant :Threads
end
