# frozen_string_literal: true

# Fills a new Redmine with a public project, "shop", of 300 issues. .ci/debian.sh runs this in
# Redmine's folder.

require "./config/environment"

Redmine::DefaultData::Loader.load("en")
Setting.login_required = "0"
Setting.notified_events = []
random = Random.new(1)
words = %w[cart order price stock login search export invoice refund coupon report basket]
text = ->(length) { Array.new(length) { words.sample(random:) }.join(" ").capitalize }

Project.transaction do
  project = Project.create!(name: "Shop", identifier: "shop", is_public: true)
  users = Array.new(20) do |index|
    user = User.create!(login: "user#{index}", firstname: "User", lastname: index.to_s,
                        mail: "user#{index}@example.com")
    user.tap { Member.create!(project:, user:, roles: [Role.givable.first]) }
  end
  versions = Array.new(5) { project.versions.create!(name: "#{_1 + 1}.0") }
  300.times do
    user = users.sample(random:)
    start_date = Date.today + random.rand(90)
    issue = Issue.create!(project:, tracker: project.trackers.sample(random:), author: user,
                          subject: text.call(5), description: text.call(80), start_date:,
                          due_date: start_date + random.rand(30),
                          assigned_to: users.sample(random:),
                          fixed_version: versions.sample(random:))
    3.times { Journal.create!(journalized: issue, user:, notes: text.call(30), notify: false) }
    TimeEntry.create!(issue:, user:, author: user, hours: 1 + random.rand(4), spent_on: Date.today,
                      activity: TimeEntryActivity.first)
  end
end
