# frozen_string_literal: true

module Bench
  # A case of the `remedies` table: a real program, and what the findings should say of it.
  # bench/README.md says how to write one.
  Remedy = Struct.new(:name, :rule, :advice, :env, :sick_env, :program, keyword_init: true) do
    def self.all = @all ||= []

    def self.load_all = Dir[File.expand_path("../remedies/*.rb", __dir__)].each { require _1 }

    # A program that must get a finding of +rule+, whose advice matches +advice+. The block gets a
    # Trial. +env+ is given the finding, and returns the variables for the run with the remedy.
    # The other runs get +sick_env+.
    def self.sick(name, rule:, advice:, env: proc { {} }, sick_env: {}, &program)
      all << new(name:, rule: rule.to_s, advice:, env:, sick_env:, program:)
    end

    # A program that must get no finding.
    def self.healthy(name, &program) = all << new(name:, sick_env: {}, program:)
  end
end
