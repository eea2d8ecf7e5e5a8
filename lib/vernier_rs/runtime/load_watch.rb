# frozen_string_literal: true

module VernierRs
  # Waits for the application to load a library. Loading it here might pick another version than the
  # application's bundle has.
  class LoadWatch
    NAME_OF = Module.instance_method(:name)

    # +is_ready+ says whether enough of the module with that name is there yet.
    def initialize(name, &is_ready)
      @name = name
      @is_ready = is_ready
      @trace = nil
    end

    # Calls the block once: now, or as a later body of the module ends.
    def start
      return yield if @is_ready.call

      @trace = TracePoint.new(:end) do |point|
        next unless NAME_OF.bind_call(point.self) == @name && @is_ready.call

        stop
        yield
      end
      @trace.enable
    end

    def stop = @trace&.disable
  end
  private_constant :LoadWatch
end
