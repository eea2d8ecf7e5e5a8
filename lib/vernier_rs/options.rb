# frozen_string_literal: true

require_relative "destination"

module VernierRs
  # A collector's options, checked before any work starts. A nil stands for the default.
  class Options
    INTERVALS = (10..3_600_000_000)
    COMMON = %i[mode out format hooks metadata].freeze
    BY_MODE = { wall: %i[interval sampling], custom: [] }.freeze

    @warned = {}

    # Other gems pass their own options through, so a stray one is no error.
    def self.warn_once(message)
      warn "vernier_rs: #{message}" unless @warned.key?(message)
      @warned[message] = true
    end

    attr_reader :mode, :interval, :sampling, :out, :destination, :hooks, :metadata

    def initialize(mode, given)
      @mode = one_of(BY_MODE.keys, :mode, mode)
      given = usable(given)
      @interval = microseconds(given.fetch(:interval, 500))
      @sampling = one_of(%i[signal safepoint], :sampling, given.fetch(:sampling, :signal))
      @hooks = hook_classes(given.fetch(:hooks, []))
      @metadata = hash_of(:metadata, given.fetch(:metadata, {}))
      @out = given[:out]
      Destination.check_format(given[:format])
      @destination = Destination.for(@out) unless @out.nil?
    end

    private

    def usable(given)
      used, unused = hash_of(:options, given).compact.partition { |name, _| uses?(name) }
      unused.each do |name, _|
        known = BY_MODE.values.flatten.include?(name)
        Options.warn_once(known ? "#{mode} mode doesn't use #{name}:" : "ignoring the unknown option #{name.inspect}")
      end
      used.to_h
    end

    def uses?(name) = COMMON.include?(name) || BY_MODE.fetch(mode).include?(name)

    def one_of(choices, name, value)
      choices.find { |choice| choice == value || choice.name == value } ||
        refuse(name, "one of #{choices.map(&:inspect).join(", ")}", value)
    end

    def microseconds(value)
      rounded = value.round if value.is_a?(Numeric) && value.real? && value.finite?
      return rounded if INTERVALS.cover?(rounded)

      refuse(:interval, "a number of microseconds from #{INTERVALS.min} to #{INTERVALS.max}", value)
    end

    def hook_classes(value)
      (value.is_a?(Array) ? value : [value]).each do |hook|
        refuse(:hooks, "classes with enable and disable methods", hook) unless hook.respond_to?(:new)
      end
    end

    def hash_of(name, value) = Hash.try_convert(value)&.dup || refuse(name, "a Hash", value)

    def refuse(name, wanted, value)
      raise ArgumentError, "#{name} must be #{wanted} (got #{value.inspect})"
    end
  end
  private_constant :Options
end
