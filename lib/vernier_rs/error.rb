# frozen_string_literal: true

module VernierRs
  # A failure of the profiler, other than a bad argument.
  class Error < RuntimeError
    # The profile, if the failure came after the work was recorded.
    attr_reader :result

    def initialize(message = nil, result: nil)
      super(message)
      @result = result
    end
  end

  # The extension was refused memory.
  class OutOfMemoryError < Error; end
  private_constant :OutOfMemoryError

  # A bad option. Ruby code, the VERNIER_* variables and the command each have their own name for
  # it, so the name is kept apart from the rest of the message.
  class OptionError < ArgumentError
    attr_reader :option

    # +got+ is the value as text. A value that may be a secret has none.
    def initialize(option, wanted, got = nil)
      @option = option
      @wanted = wanted
      @got = got
      super(message_for(option))
    end

    def message_for(name) = "#{name} must be #{@wanted}#{" (got #{@got})" if @got}"

    # A copy of the error that names another option, the source of the bad value.
    def renamed(option) = OptionError.new(option, @wanted, @got)
  end
  private_constant :OptionError
end
