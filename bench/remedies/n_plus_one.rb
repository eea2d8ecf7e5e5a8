# frozen_string_literal: true

# Redmine's list of issues gets one more column, as a plugin would add it.

require_relative "../support/real_redmine"

redmine = Bench::RealRedmine
page = "#{redmine::ISSUES}?per_page=100&set_filter=1&c[]=extra"

# By shape: the advice, the column's value for one issue, and the remedy, which gets all of a page's
# issues and returns the same by issue.
shapes = {
  "an association" => [/includes or preload/, ->(issue) { issue.time_entries.to_a.size },
                       lambda { |issues|
                         ActiveRecord::Associations::Preloader
                           .new(records: issues, associations: :time_entries).call
                         ->(issue) { issue.time_entries.to_a.size }
                       }],
  "a count" => [/group\(:issue_id\)\.count/, ->(issue) { issue.time_entries.count },
                lambda { |issues|
                  counts = TimeEntry.where(issue_id: issues.map(&:id)).group(:issue_id).count
                  ->(issue) { counts[issue.id] }
                }],
  "a sum" => [/group\(:issue_id\)\.sum/, ->(issue) { issue.time_entries.sum(:hours) },
              lambda { |issues|
                sums = TimeEntry.where(issue_id: issues.map(&:id)).group(:issue_id).sum(:hours)
                ->(issue) { sums[issue.id] }
              }],
  "exists?" => [/distinct\.pluck\(:issue_id\)/, ->(issue) { issue.time_entries.exists? },
                lambda { |issues|
                  ids = TimeEntry.where(issue_id: issues.map(&:id)).distinct.pluck(:issue_id).to_set
                  ->(issue) { ids.include?(issue.id) }
                }],
  "a pluck" => [/pluck\(:issue_id, /, ->(issue) { issue.time_entries.pluck(:hours).max },
                lambda { |issues|
                  rows = TimeEntry.where(issue_id: issues.map(&:id)).pluck(:issue_id, :hours)
                  hours = rows.group_by(&:first)
                  ->(issue) { hours[issue.id].map(&:last).max }
                }],
  "a look-up by id" => [/index_by\(&:id\)/, ->(issue) { Journal.where(id: issue.id).take.notes },
                        lambda { |issues|
                          journals = Journal.where(id: issues.map(&:id)).index_by(&:id)
                          ->(issue) { journals[issue.id].notes }
                        }],
  "the same query" => [/keep the result/, ->(_) { IssueStatus.sorted.to_a.size },
                       lambda { |_|
                         statuses = IssueStatus.sorted.to_a
                         ->(_) { statuses.size }
                       }]
}

shapes.each do |name, (advice, value, remedy)|
  Bench::Remedy.sick("Redmine, #{name} for each issue", rule: :n_plus_one, advice:) do |trial|
    redmine.boot(yjit: false)
    IssueQuery.add_available_column(QueryColumn.new(:extra, caption: "Extra"))
    Issue.define_method(:extra) { value.call(self) }
    IssueQuery.prepend(Module.new do
      define_method(:issues) do |*options|
        super(*options).tap { value = remedy.call(_1) if trial.remedy }
      end
    end)
    redmine.browse(3, [page])
    trial.measure(hooks: :rails, interval: 2000) { redmine.browse(15, [page]) }
  end
end

Bench::Remedy.healthy "Redmine's issues in batches" do |trial|
  redmine.boot
  read = lambda do
    Issue.preload(:journals).find_each(batch_size: 10, &:subject)
    Issue.open.in_batches(of: 10) { _1.pluck(:subject) }
    Issue.in_batches(of: 10) { _1.sum(:done_ratio) }
  end
  read.call
  trial.measure(hooks: :rails) { 5.times { VernierRs.request("export", &read) } }
end
