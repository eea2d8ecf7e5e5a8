# frozen_string_literal: true

# For each order, how many others had much the same value.
class Report
  def build
    values = Order.pluck(:cents)
    values.map { |cents| "#{cents},#{values.count { |other| (other - cents).abs < 100 }}\n" }.join
  end
end
