# frozen_string_literal: true

module VernierRs
  # The options with which the Railtie's two collectors sample objects. A rate that the user sets
  # wins over +memory+, which has the rate follow its cost.
  class ObjectSampling
    DUTY_CYCLE = 0.05
    # Where paced rates begin. A leak may be a few objects, so the heap gets more of the samples.
    DENSEST_INTERVAL = 500
    HIGHEST_RATE = 0.01
    MOST_OBJECTS = 100_000

    def initialize(settings)
      @settings = settings
      @is_paced = Check.one_of(:memory, settings.memory || false, [true, false])
      return unless @is_paced

      # Both collectors share their bursts, and a fixed rate needs those to stay as they are.
      shared = settings.duty_cycle
      shared ||= DUTY_CYCLE if settings.allocation_interval || settings.sample_rate
      @duty_cycle = Options.new(:wall, duty_cycle: shared)[:duty_cycle]
    end

    # Empty if allocations aren't sampled.
    def for_allocations
      if (interval = @settings.allocation_interval)
        Check.count(:allocation_interval, interval, 1..1_000_000_000, "allocations")
        { allocation_interval: interval, duty_cycle: duty_cycle(1.0 / interval) }
      else
        paced(allocation_interval: [DENSEST_INTERVAL, (1 / (@duty_cycle || 1)).ceil].max).to_h
      end
    end

    # Nil if the heap isn't tracked.
    def for_heap
      rate = if (sample_rate = @settings.sample_rate)
               Options.new(:retained, sample_rate:)
               { sample_rate:, duty_cycle: duty_cycle(sample_rate) }
             else
               paced(sample_rate: [HIGHEST_RATE, *@duty_cycle].min)
             end
      rate&.merge(max_objects: MOST_OBJECTS, gc: false)
    end

    private

    def paced(**rate) = ({ **rate, duty_cycle: @duty_cycle, paced: true } if @is_paced)

    def duty_cycle(rate) = @settings.duty_cycle || [DUTY_CYCLE, rate].max
  end
  private_constant :ObjectSampling
end
