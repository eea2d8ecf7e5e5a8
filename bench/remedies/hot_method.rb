# frozen_string_literal: true

require_relative "../support/real_redmine"

redmine = Bench::RealRedmine

# The PDF library orders each cell's characters by direction, although none is from right to left.
Bench::Remedy.sick "Redmine, its PDF export", rule: :hot_method,
                                              advice: /less often/ do |trial|
  redmine.boot
  only_if_needed = Module.new do
    define_method(:utf8Bidi) { |codes, *rest| codes.all?(..0x58f) ? codes : super(codes, *rest) }
  end
  RBPDF.prepend(only_if_needed) if trial.remedy
  export = -> { redmine.get("#{redmine::ISSUES}.pdf") }
  export.call
  redmine.browse(10)
  trial.measure(hooks: :rails) do
    redmine.browse(5)
    3.times { export.call }
  end
end

# A check for doubled words meets a long token.
Bench::Remedy.sick "Redmine, a Regexp that backtracks", rule: :hot_method,
                                                        advice: /Rewrite the Regexp/ do |trial|
  redmine.boot
  doubled = trial.remedy ? /\b(\w++) +\1\b/ : /(\w+) +\1\b/
  token = "#{"0123456789abcdef" * 500}. "
  IssuesController.before_action(only: :show) { @has_typo = doubled.match?(token) }
  redmine.browse(10)
  trial.measure(hooks: :rails) { redmine.browse(15, %w[/issues/7 /issues/120 /projects]) }
end
