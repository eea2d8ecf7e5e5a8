# frozen_string_literal: true

require "test_helper"

# Whole Rails applications that run jobs, each in a process of its own.
class WorkersTest < StackTest
  APPLICATION = <<~RUBY
    %w[logger rake rails active_record/railtie active_job/railtie vernier_rs/rails].each { require _1 }
    Rake.application.init("rake", ["some:task"])
    class App < Rails::Application
      config.root = Dir.pwd
      config.eager_load = false
      config.logger = Logger.new(nil)
      config.vernier_rs.output_dir = "profiles"
    end
    def boot
      App.initialize!
      Object.const_set(:MailJob, Class.new(ActiveJob::Base) do
        discard_on KeyError
        def perform(address) = address || raise(KeyError)
      end)
    end
  RUBY

  # The parts of Resque that decide what a record has. Debian has no package of it.
  RESQUE = <<~RUBY
    module Resque
      class Job
        attr_accessor :worker
        attr_reader :queue, :payload

        def initialize(queue, payload) = (@queue, @payload = queue, payload)
        def args = payload["args"]
        def perform = Object.const_get(payload["class"]).perform(*args)
      end
    end
    module ActiveJob::QueueAdapters::StandIn
      def self.perform(data) = ActiveJob::Base.execute(data)
    end
  RUBY

  def run_app(source, *features, database: "sqlite3::memory:")
    File.write(path("app.rb"), "#{APPLICATION}\n#{source}")
    flags = stack_flags("rails", *features)
    succeeded(run_ruby("-W0", *flags, "app.rb", env: { "DATABASE_URL" => database }))
  end

  def files = Dir[path("profiles/*.gz")]

  def result = VernierRs::Result.merge(files.map { VernierRs::Result.load(_1) })

  def records(*keys) = result.requests.map { _1.values_at(*keys) }

  def test_a_rake_task_that_runs_its_own_jobs_is_not_recorded
    run_app(<<~RUBY)
      boot
      MailJob.perform_now("ann")
      %i[inline async].each do |adapter|
        MailJob.queue_adapter = adapter
        MailJob.perform_later("ann")
      end
      MailJob.queue_adapter.shutdown(wait: true)
    RUBY

    assert_empty files
  end

  def test_delayed_job_under_rake_has_one_record_for_each_job_from_the_first
    run_app(<<~RUBY, "delayed_job_active_record", "pg", database: postgres_url)
      require "delayed_job_active_record"
      boot
      ActiveRecord::Base.lease_connection.execute(<<~SQL)
        CREATE TABLE delayed_jobs (id serial PRIMARY KEY, priority int, attempts int DEFAULT 0,
          handler text, last_error text, run_at timestamp, locked_at timestamp, failed_at timestamp,
          locked_by text, queue text)
      SQL
      Letter = Struct.new(:address) do
        def perform = Delayed::Job.count
        def display_name = address
      end
      Delayed::Job.enqueue(Letter.new("secret"), queue: "mail")
      JSON.delay.parse("secret")
      MailJob.queue_adapter = :delayed_job
      ["secret", nil].each { MailJob.perform_later(_1) }
      Delayed::Worker.new.work_off
    RUBY

    assert_equal [["Letter", nil, 1], ["JSON.parse", "JSON::ParserError", 0], ["MailJob", nil, 0],
                  ["MailJob", "KeyError", 0]], records(:name, :exception, :queries)
    assert_equal ["1", { job: "Letter", queue: "mail" }], records(:id, :labels).first
    assert(records(:queue_seconds).flatten.all? { _1.between?(0, 600) })
    refute_includes result.to_firefox, "secret"
  end

  def test_resques_jobs_are_records_in_the_workers_one_file
    run_app(<<~RUBY)
      #{RESQUE}
      boot
      class Resque::Job
        alias plain_perform perform
        def perform = plain_perform
      end
      module Plain
        def self.perform(_address) = nil
      end
      [%w[Plain secret], ["ActiveJob::QueueAdapters::StandIn", MailJob.new("secret").serialize],
       %w[Missing secret]].each do |name, argument|
        job = Resque::Job.new("mail", "class" => name, "args" => [argument])
        job.worker = :worker
        Process.wait(fork { (job.perform rescue nil).then { exit! } })
      end
    RUBY

    assert_equal 1, files.size
    assert_equal [["Plain", nil], ["MailJob", nil], %w[Missing NameError]],
                 records(:name, :exception)
    refute_includes result.to_firefox, "secret"
  end

  def test_an_unknown_worker_that_forks_for_each_job_collects_all_but_the_first
    run_app(<<~RUBY)
      boot
      6.times { Process.wait(fork { ActiveJob::Base.execute(MailJob.new("ann").serialize) && exit! }) }
    RUBY

    assert_equal [2, [["MailJob"]] * 6], [files.size, records(:name)]
  end
end
