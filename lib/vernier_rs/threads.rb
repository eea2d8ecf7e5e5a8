# frozen_string_literal: true

module VernierRs
  # Tells the extension about Ruby's threads. It calls Thread's own methods, whatever a subclass
  # has made of them.
  module Threads
    OBJECT_ID, NAME, STATUS, NATIVE_ID, TO_S =
      %i[object_id name status native_thread_id to_s].map { |name| Thread.instance_method(name) }

    class << self
      # Has the sampler take on this Ractor's threads. One may end between the list and its turn.
      def introduce
        Thread.list.each do |thread|
          Native.adopt_thread(thread, STATUS.bind_call(thread) == "run",
                              NATIVE_ID.bind_call(thread))
          Native.disown_thread(thread) unless STATUS.bind_call(thread)
        end
      end

      def current_id = OBJECT_ID.bind_call(Thread.current)

      # Called by the extension, when a thread ends and when a profile does.
      def identify(thread)
        id = OBJECT_ID.bind_call(thread)
        is_main = Thread.main.equal?(thread)
        name = NAME.bind_call(thread)
        if name.nil? || name.empty?
          name = is_main ? $PROGRAM_NAME : "#{birthplace(thread)} (#{id})".lstrip
        end
        [id, name, is_main, NATIVE_ID.bind_call(thread)]
      end

      private

      # The file and line of the thread's block.
      def birthplace(thread)
        place = TO_S.bind_call(thread).b[/\A#<.*?:0x\h+@? (.*) \S+>\z/m, 1].to_s
        place.sub(%r{\A.*/gems/}m, "")
      end
    end

    Native.thread_identifier = self
  end
  private_constant :Threads
end
