# frozen_string_literal: true

# What other gems rely on in Vernier, though it isn't in its API.

VernierRs::Collector.prepend(Module.new do
  # app_profiler gives StackProf's options to both.
  def initialize(mode, options = {})
    super(mode, options.is_a?(Hash) ? options.except(:ignore_gc) : options)
  end

  # Sentry takes stack 0 for an outer frame, which no sample ends in.
  def start
    stack_table.current_stack if state == :new
    super
  end
end)

VernierRs::Output::Firefox.prepend(Module.new do
  private

  # app_profiler reads its metadata back, and Vernier's interval is always 1.
  def data
    metadata = result.meta[:user_metadata].dup
    super.tap do |document|
      document[:meta].merge!(interval: 1, vernierUserMetadata: metadata)
      document[:meta][:extra].first[:entries] =
        metadata.map { |label, value| { label:, format: "string", value: } }
    end
  end
end)

# Sentry looks at @collector to see whether a profile is running.
Vernier.singleton_class.prepend(Module.new do
  %i[start_profile stop_profile].each do |name|
    define_method(name) do |**options|
      super(**options)
    ensure
      @collector = VernierRs.instance_variable_get(:@started)
    end
  end
end)
