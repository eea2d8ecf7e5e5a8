# frozen_string_literal: true

require_relative "../support/real_redmine"

redmine = Bench::RealRedmine

rss = lambda do
  GC.start
  1024 * Integer(File.read("/proc/self/status")[/VmRSS:\s*(\d+)/, 1])
end
retained = { mode: :retained, sample_rate: 0.05 }

Bench::Remedy.sick("Redmine, 90,000 records at once", rule: :bloat, advice: /batches/) do |trial|
  redmine.boot
  redmine.browse(5)
  all = Issue.joins("CROSS JOIN issues AS copies")
  trial.measure(**retained, sample_rate: 0.001) do
    batches = trial.remedy ? Issue.ids.map { all.where(copies: { id: _1 }) } : [all]
    Thread.new { batches.each { |batch| batch.dup.each(&:attributes) } }.join
    redmine.browse(5)
  end
  trial.cost = rss.call
end

Bench::Remedy.sick("Redmine, every page's issues kept", rule: :leak, advice: /limit/) do |trial|
  redmine.boot(yjit: false)
  kept = []
  IssuesController.after_action do
    kept << Issue.limit(100).map(&:attributes)
    kept.shift if trial.remedy && kept.size > 3
  end
  redmine.browse(5)
  trial.measure(**retained) { redmine.browse(80, ["/issues/7"]) }
  trial.cost = rss.call
end

Bench::Remedy.healthy "Redmine's memory, just started" do |trial|
  redmine.boot
  trial.measure(**retained) { redmine.browse(15) }
end

Bench::Remedy.healthy "Redmine's memory, busy" do |trial|
  redmine.boot
  pages = redmine::PAGES + %w[/gantt .csv].map { redmine::ISSUES + _1 }
  trial.measure(**retained) do
    Array.new(5) { Thread.new { redmine.browse(14, pages) } }.each(&:join)
  end
end

Bench::Remedy.healthy "Redmine's heap" do |trial|
  redmine.boot
  redmine.browse(15)
  VernierRs.heap_snapshot(out: trial.profile)
end

Bench::Remedy.sick("Redmine, every page's document kept", rule: :native_leak,
                                                          advice: /Close/) do |trial|
  redmine.boot(yjit: false)
  kept = []
  IssuesController.after_action do
    document = Nokogiri::HTML4(response.body)
    kept << document unless trial.remedy
  end
  redmine.browse(5)
  trial.measure(mode: :malloc) { redmine.browse(200, ["/issues/7"]) }
  trial.cost = rss.call
end

Bench::Remedy.healthy "Redmine's native memory, just started" do |trial|
  redmine.boot
  trial.measure(mode: :malloc) { redmine.browse(100) }
end
