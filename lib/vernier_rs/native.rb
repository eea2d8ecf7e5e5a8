# frozen_string_literal: true

module VernierRs
  # The Rust extension. It is built for one minor version of Ruby, and kept in a folder of that
  # name.
  module Native
    # Holds back Timeout, Thread#raise and Thread#kill.
    NO_INTERRUPTS = { Object => :never }.freeze

    library = "#{RUBY_VERSION[/\A\d+\.\d+/]}/vernier_rs"
    beside = $LOAD_PATH.resolve_feature_path("#{__dir__}/#{library}")
    _, PATH = beside || $LOAD_PATH.resolve_feature_path("vernier_rs/#{library}")
    unless PATH
      raise LoadError, "vernier_rs isn't built for Ruby #{RUBY_VERSION}: " \
                       "install the gem with this Ruby, or run `rake compile` in a checkout"
    end

    require PATH

    # Thread.handle_interrupt, but no exception passes through it, and the block must not +return+
    # or +break+. Ruby runs traps on the way out, and crashes if one of them rescues something
    # meanwhile.
    #
    # From a +yield+ here, YJIT would compile each new block and all that it calls, however seldom
    # they run. A worker that forks for each job would pay for that in every child.
    def self.masking(mask = NO_INTERRUPTS, &block)
      failure = nil
      value = Thread.handle_interrupt(mask) do
        block.call
      rescue Exception => e # rubocop:disable Lint/RescueException
        failure = e
      end
      failure ? raise(failure, cause: failure.cause) : value
    end

    # For the extension: nil if the value has no +to_s+ that works. Interrupts wait, so that one
    # from Thread#raise or Timeout isn't taken for the method's own failure.
    def self.try_to_s(value)
      masking do
        String.try_convert(value.to_s)
      rescue StandardError
        nil
      end
    end
  end
  private_constant :Native
end
