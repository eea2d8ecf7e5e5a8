# frozen_string_literal: true

require_relative "labels"

module VernierRs
  # Finds the fibers that a scheduler suspended before the sampler was turned on. Nothing lists
  # them, so it goes through the heap, and only if a thread has a scheduler.
  module Fibers
    BLOCKING = Fiber.instance_method(:blocking?)

    def self.report_suspended
      # Going through the heap beside another Ractor can crash Ruby, and would list no fiber.
      return unless Native.take_unknown_fibers && Ractor.count == 1

      ObjectSpace.each_object(Fiber) do |fiber|
        Native.adopt_fiber(fiber, Labels.of_fiber(fiber)) unless BLOCKING.bind_call(fiber)
      rescue FiberError
        next # It was never initialized.
      end
    end
  end
  private_constant :Fibers
end
