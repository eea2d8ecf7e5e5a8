# frozen_string_literal: true

require "fileutils"
require_relative "remedy"
require_relative "table"

module Bench
  # Applies each finding's remedy to a real program, and holds the gain against the cost claimed.
  class RemediesTable < Table
    private

    def title = "Findings on real programs. A remedy must win back half of the cost claimed."

    def headings = ["Program", "Finding", "Cost claimed", "Gain measured", "Verdict"]

    def ruby = with_programs

    def each_row
      Remedy.load_all
      chosen(Remedy.all.to_h { [_1.name, _1] }).each do |name, remedy|
        found = findings(remedy)
        yield [name, *(remedy.rule ? sick_row(remedy, found) : healthy_row(found))]
      end
    end

    # The profile stays in tmp/remedies/, for whoever wants to know why.
    def findings(remedy)
      profile = "#{ROOT}/tmp/remedies/#{remedy.name.downcase.gsub(/\W+/, "-")}.vernier.json.gz"
      FileUtils.mkdir_p(File.dirname(profile))
      FileUtils.rm_f(profile)
      work("remedy", remedy.name, JSON.generate(profile:), env: remedy.sick_env)
      report = IO.popen([*ruby, "#{ROOT}/exe/vernier-rs", "view", profile, "--json"], &:read)
      JSON.parse(report).fetch("findings")
    end

    def healthy_row(found) = [rules(found), "", "", verdict("no finding", found.empty?)]

    def sick_row(remedy, found)
      finding = found.find { _1["rule"] == remedy.rule && _1["advice"].match?(remedy.advice) }
      return [rules(found), "", "", verdict("#{remedy.rule} and its advice", false)] unless finding

      claimed = finding["seconds"] || finding["bytes"]
      gain = gain(remedy, finding)
      figures = [claimed, gain].map { amount(_1, finding) }
      [rules(found), *figures, verdict("half", gain >= claimed / 2.0)]
    end

    def gain(remedy, finding)
      env = remedy.env.call(finding.transform_keys(&:to_sym))
      costs = alternate([{}, { remedy: finding }]) do |options|
        work("remedy", remedy.name, JSON.generate(options),
             env: options.empty? ? remedy.sick_env : env)
      end
      costs.values.map { median(_1) }.inject(:-)
    end

    def rules(found) = found.empty? ? "none" : found.map { "`#{_1["rule"]}`" }.join(", ")

    def amount(value, finding)
      finding.key?("bytes") ? "#{(value / 1e6).round} MB" : format("%.2f s", value)
    end
  end
end
