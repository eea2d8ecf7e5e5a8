# frozen_string_literal: true

# Text that a program written for Vernier may match on.

VernierRs::Result.prepend(Module.new do
  def write(out:, format: nil)
    super
  rescue ArgumentError => e
    raise unless e.respond_to?(:option) && e.option == :format

    raise e.exception("unknown format: #{format}")
  end
end)

[VernierRs::Result, VernierRs::StackTable, VernierRs::ParsedProfile::StackTable].each do |shown|
  shown.prepend(Module.new { def inspect = super.sub("VernierRs::", "Vernier::") })
end
