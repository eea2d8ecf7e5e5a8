# frozen_string_literal: true

require_relative "check"
require_relative "release"
require_relative "runtime/vm_check"
require_relative "storage/destination"
require_relative "hooks/active_support"
require_relative "hooks/memory_usage"
require_relative "integrations/sequel"

module VernierRs
  # A collector's options, checked before any work starts. A nil stands for the default, and an
  # option that the mode doesn't use reads as nil.
  #
  # +paced+ is only the Railtie's. The rate of objects is then the highest, and follows its cost.
  class Options
    COMMON = { mode: nil, out: nil, format: nil, hooks: [], metadata: {}, release: nil }.freeze
    TIMED = { interval: 500, sampling: :signal, allocation_interval: 0, threads: :all,
              native: false, window: nil, duty_cycle: nil, paced: nil }.freeze
    BY_MODE = {
      wall: TIMED,
      cpu: TIMED,
      retained: { gc: true, sample_rate: 1.0, max_objects: nil, duty_cycle: nil, paced: nil },
      malloc: { gc: true, sample_bytes: 512 * 1024 },
      custom: {}
    }.freeze
    # Each reading in these modes has all that is alive, and not a period's share of it.
    OF_MEMORY = %i[retained malloc].freeze
    ALIASES = { allocation_sample_rate: :allocation_interval }.freeze
    HOOKS = { "rails" => Hooks::ActiveSupport, "activesupport" => Hooks::ActiveSupport,
              "sequel" => SequelHook, "memory_usage" => Hooks::MemoryUsage }.freeze
    NAMES = BY_MODE.values.reduce(COMMON, :merge).merge(ALIASES).keys.freeze

    @warned = {}

    # Other gems pass their own options through, so a stray one is no error.
    def self.warn_once(message)
      warn "vernier_rs: #{message}" unless @warned.key?(message)
      @warned[message] = true
    end

    attr_reader :mode, :destination

    def initialize(mode, given)
      @mode = Check.one_of(:mode, mode, BY_MODE.keys)
      given = Check.table(:options, given).compact.transform_keys(ALIASES)
      given.except(*defaults.keys).each_key { warn_of(_1) }
      @values = defaults.merge(given.slice(*defaults.keys)).compact
                        .to_h { |name, value| [name, check(name, value)] }
      check_together
      @destination = Destination.for(self[:out], self[:format]) unless self[:out].nil?
    end

    def [](name) = @values[name]

    # What the extension needs.
    def to_native
      { **@values.slice(*BY_MODE[mode].keys), mode:, own_code: __dir__ }
    end

    # The options as they were used, for Result#meta. +scale+ is how many objects each tracked one
    # stands for; thinning doubles it.
    def to_meta(used_safepoints:, scale:)
      meta = @values.slice(:allocation_interval, :sampling, :out, :window, :gc, :sample_rate,
                           :sample_bytes, :duty_cycle, :release).compact
      meta.delete(:duty_cycle) if meta.key?(:duty_cycle) && !VmCheck.capable?(:bursts)
      meta[:sampling] = :safepoint if used_safepoints
      return meta.except(:allocation_interval, :sample_rate) if self[:paced]
      return meta unless mode == :retained

      thinned = scale * self[:sample_rate] > 1.5
      { **meta, sample_rate: thinned ? 1 / scale : self[:sample_rate], thinned: }
    end

    private

    # The release is read now, since a file's read at an exit would let other threads run.
    def defaults = @defaults ||= { **COMMON, **BY_MODE.fetch(mode), release: Release.current }

    def warn_of(name)
      known = NAMES.include?(name)
      warning = if known
                  "#{mode} mode doesn't use #{name}:"
                else
                  "ignoring the unknown option #{name.inspect}"
                end
      Options.warn_once(warning)
    end

    def check(name, value) # rubocop:disable Metrics
      case name
      when :interval
        Check.number(name, value, 10..3_600_000_000,
                     "a number of microseconds from 10 to 3600000000", &:round)
      when :sampling then Check.one_of(name, value, %i[signal safepoint])
      when :threads then Check.one_of(name, value, %i[all current])
      when :allocation_interval then Check.count(name, value, 0..1_000_000_000, "allocations")
      when :gc, :native, :paced then Check.one_of(name, value, [true, false])
      when :sample_rate, :duty_cycle
        Check.number(name, value, 1e-9..1.0, "a fraction above 0, and at most 1", &:to_f)
      when :max_objects then Check.count(name, value, 1..(2**40), "objects")
      when :sample_bytes then Check.count(name, value, 1..(2**32), "bytes")
      when :window then Check.seconds(name, value)
      when :hooks then [value].flatten.map { |hook| hook_class(hook) }.uniq
      when :metadata then Check.table(name, value)
      when :release then Release.clean(value)
      when :format then Format.named(value)
      else value
      end
    end

    def check_together
      check_duty_cycle if self[:duty_cycle]
      return unless self[:native] && self[:sampling] == :safepoint

      Check.refuse(:native, true, "false with safepoint sampling")
    end

    def check_duty_cycle
      interval = self[:allocation_interval]
      rate = self[:sample_rate] || (interval.zero? ? 0 : 1.0 / interval)
      return if rate <= self[:duty_cycle]

      Check.refuse(:duty_cycle, self[:duty_cycle],
                   "at least #{rate.round(9)}, the share of objects that is sampled")
    end

    def hook_class(hook)
      return hook if hook.respond_to?(:new)

      HOOKS.fetch(hook.to_s) do
        Check.refuse(:hooks, hook, ":#{HOOKS.keys.join(", :")} or a hook class")
      end
    end
  end
  private_constant :Options
end
