# frozen_string_literal: true

require_relative "../support/real_redmine"

# Redmine's String#to_hours rescues what Float raises.
Bench::Remedy.sick("Redmine, a column of blank hours", rule: :exceptions,
                                                       advice: /returns nil/) do |trial|
  Bench::RealRedmine.boot(yjit: false)
  if trial.remedy
    float = Kernel.method(:Float)
    Kernel.define_singleton_method(:Float) { |text| float.call(text, exception: false) }
  end
  trial.measure_cpu { 150_000.times { "".to_hours } }
end
