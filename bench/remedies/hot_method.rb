# frozen_string_literal: true

require_relative "../support/real_redmine"

redmine = Bench::RealRedmine

# The PDF library orders each cell's characters several times over.
Bench::Remedy.sick "Redmine, its PDF export", rule: :hot_method,
                                              advice: /keep its results/ do |trial|
  redmine.boot
  keeps_results = Module.new do
    define_method(:utf8Bidi) do |*given|
      ((@ordered ||= {})[given.map(&:dup)] ||= super(*given)).dup
    end
  end
  RBPDF.prepend(keeps_results) if trial.remedy
  export = -> { redmine.get("#{redmine::ISSUES}.pdf") }
  export.call
  trial.measure(hooks: :rails) do
    redmine.browse(20)
    3.times { export.call }
  end
end

# A check for doubled words meets a long token.
Bench::Remedy.sick "Redmine, a Regexp that backtracks", rule: :hot_method,
                                                        advice: /Rewrite the Regexp/ do |trial|
  redmine.boot
  doubled = trial.remedy ? /\b(\w++) +\1\b/ : /(\w+) +\1\b/
  token = "#{"0123456789abcdef" * 250}. "
  IssuesController.before_action(only: :show) { @has_typo = doubled.match?(token) }
  redmine.browse(20)
  trial.measure(hooks: :rails) { redmine.browse(30) }
end
