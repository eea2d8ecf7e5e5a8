# frozen_string_literal: true

# Text that a program written for Vernier may match on.

VernierRs::Result.prepend(Module.new do
  def write(out:, format: nil)
    super
  rescue ArgumentError => e
    raise e.respond_to?(:option) && e.option == :format ? e.exception("unknown format: #{format}") : e
  end
end)

[VernierRs::Result, VernierRs::StackTable, VernierRs::ParsedProfile::StackTable].each do |shown|
  shown.prepend(Module.new { def inspect = super.sub("VernierRs::", "Vernier::") })
end
