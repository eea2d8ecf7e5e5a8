# frozen_string_literal: true

require "test_helper"
require "support/small_scheduler"

class RequestRecordsTest < ProfilerTest
  def test_a_record_has_what_it_was_given_and_the_block_its_value
    before = Time.now
    records = recorded do
      assert_equal 7, VernierRs.request(:import, id: 12, labels: { shop: "a" }) { 7 }
      assert_raises(IOError) { VernierRs.request("export") { raise IOError } }
    end

    assert_equal([["import", "12", { request: "import", shop: "a" }, nil],
                  ["export", nil, { request: "export" }, "IOError"]],
                 records.map { _1.values_at(:name, :id, :labels, :exception) })
    assert_includes (before - 0.1)..(Time.now + 0.1), records.first[:started_at]
    assert_equal 7, VernierRs.request("with no profile") { 7 }
  end

  def test_the_split_needs_no_sample_and_adds_up
    slept = cpu = nil
    record, = recorded do
      VernierRs.request("short") do
        slept = timed { sleep 0.002 }
        cpu = cpu_timed { GC.start || spin(0.001) }
      end
    end
    parts = record[:breakdown]

    assert_equal %i[running gc native gvl_wait blocked cpu_wait], parts.keys
    assert_in_delta record[:seconds], parts.values.sum, 1e-8
    assert_includes 0.0015..slept, parts.values_at(:blocked, :gvl_wait, :native).sum
    assert_in_delta cpu, parts[:running] + parts[:gc], 0.001 + (cpu / 10)
    assert_operator parts[:gc], :>, 0
  end

  def test_another_threads_work_is_a_wait_for_the_gvl_and_its_objects_are_its_own
    record, = recorded do
      hog = Thread.new { loop { Object.new } }
      VernierRs.request("held up") { 3.times { 1000.times { Object.new } && sleep(0.001) } }
      hog.kill.join
    end

    assert_operator record[:breakdown][:gvl_wait], :>, 0.05
    assert_includes 3000..3100, record[:allocations]
  end

  def test_fibers_of_one_thread_are_measured_apart_and_an_inner_request_counts_in_the_outer
    records = recorded do
      mine = Fiber.new do
        VernierRs.request("outer") { Fiber.yield || VernierRs.request("inner") { objects(500) } }
      end
      mine.resume
      VernierRs.request("other") { objects(5000) && spin(0.02) }
      mine.resume
    end
    outer, other, inner = records

    assert_includes 500..600, inner[:allocations]
    assert_includes inner[:allocations]..700, outer[:allocations]
    assert_operator outer[:breakdown][:blocked], :>=, other[:seconds]
  end

  def test_its_waits_have_their_kinds_with_no_sample
    took = nil
    record, = recorded do
      VernierRs.request("waits") do
        took = { sleep: timed { sleep 0.002 }, queue: timed { Queue.new.pop(timeout: 0.002) },
                 io: timed { IO.pipe { |io, _| io.wait_readable(0.002) } } }
      end
    end

    assert_equal took.keys.sort, record[:waits].keys.sort
    took.each { |kind, seconds| assert_includes 0.0005..seconds, record[:waits][kind] }
    assert_operator record[:waits].values.sum, :<=, record[:breakdown][:blocked] + 1e-9
  end

  needs :fiber_waits
  def test_a_suspended_fibers_waits_are_its_requests
    waits = { "a" => -> { sleep 0.02 }, "b" => -> { Queue.new.pop(timeout: 0.04) } }
    records = recorded do
      SmallScheduler.run do
        waits.each { |name, wait| Fiber.schedule { VernierRs.request(name, &wait) } }
      end
    end

    assert_equal([%i[sleep], %i[queue]], records.map { _1[:waits].keys })
    records.zip([0.01, 0.03]) do |record, least|
      assert_includes least..record[:seconds], record[:waits].values.sum
    end
  end

  needs :fiber_waits
  def test_an_older_enumerator_and_deeply_nested_requests_work_for_the_outermost
    numbers = Enumerator.new { |out| loop { out << objects(1000) } }.tap(&:next)
    nest = ->(depth) { depth.zero? ? objects(5000) : VernierRs.request("in") { nest[depth - 1] } }
    first, second = recorded do
      VernierRs.request("next") { numbers.next }
      nest[20]
    end

    assert_includes 1000..1100, first[:allocations]
    assert_operator second[:allocations], :>=, 5000
  end

  def test_a_job_that_has_ended_does_not_hide_its_retry
    attempt = ->(&work) { VernierRs::SidekiqMiddleware.new.call(nil, { "jid" => "j" }, "q", &work) }
    due = Queue.new
    records = recorded do
      retrier = attempt.call { Thread.new { due.pop || attempt.call { nil } } }
      due.close && retrier.join
    end

    assert_equal(%w[j j], records.map { _1[:id] })
  end

  def test_an_error_as_it_ends_leaves_no_labels_behind
    id = Object.new
    def id.to_s = throw(:interrupted)
    records = recorded do
      catch(:interrupted) { VernierRs.request("first", id:, labels: { shop: "a" }) { nil } }
      VernierRs.request("second") { nil }
    end

    assert_equal({ request: "second" }, records.last[:labels])
  end

  def test_each_ends_in_one_period_and_survives_files_and_merges
    collector = VernierRs::Collector.new(:wall).tap(&:start)
    periods = []
    VernierRs.request("across", id: "a") { sleep(0.01) && (periods << collector.flush) }
    VernierRs.request("within", id: "b") { nil }
    periods << collector.stop
    files = periods.map { StringIO.new(_1.to_firefox) }
    merged = VernierRs::Result.merge(files.map { VernierRs::Result.load(_1) })

    assert_equal([{ "a" => false }, { "a" => true, "b" => true }],
                 periods.map { |period| period.requests.to_h { _1.values_at(:id, :finished) } })
    assert_equal periods.last.requests, merged.requests
  end

  def test_a_saved_files_records_are_read_by_every_release
    import, export = VernierRs::Result.load("#{ROOT}/test/fixtures/v1-requests.json").requests

    assert_equal ["import", "a1", { request: "import", shop: "north" }, "IOError"],
                 [*import.values_at(:name, :id, :labels), export[:exception]]
    assert_in_delta import[:seconds], import[:breakdown][:blocked], 0.01
  end

  def test_a_flood_is_counted_and_the_slowest_is_kept
    records = recorded do
      VernierRs.request("flood", id: "slow") { sleep 0.05 }
      60_000.times { VernierRs.request("flood") { nil } }
    end

    assert_operator records.size, :<=, 50_000
    assert_equal [60_001, "slow"], [records.sum { _1[:count] }, records.first[:id]]
  end

  def test_its_labels_end_with_it_on_a_thread_that_it_started
    jobs = Queue.new
    result = VernierRs.profile do
      pool = VernierRs.with_labels(app: "shop") do
        VernierRs.request("first") { parked_thread("pool") { jobs.pop && first_work(0.05) } }
      end
      (jobs << true) && pool.join
    end

    assert_equal 0, seconds_in(result.select(labels: { request: nil }), "first_work")
    assert_operator seconds_in(result.select(labels: { app: "shop" }), "first_work"), :>, 0
  end

  def test_a_request_or_a_stretch_of_time_can_be_selected
    middle = nil
    result = VernierRs.profile do
      VernierRs.request("job", id: "a") { first_work(0.05) }
      middle = sleep(0.02) && Time.now
      sleep(0.02) && VernierRs.request("job", id: "b") { second_work(0.05) }
    end
    parts = [{ request: "a" }, { to: middle }, { request: "b" }, { from: middle }].map do |filter|
      part = result.select(**filter)
      work = %w[first second].select { seconds_in(part, "#{_1}_work").positive? }
      part.requests.map { _1[:id] } + work
    end

    assert_equal [%w[a first], %w[a first], %w[b second], %w[b second]], parts
    assert_match(/has the id "c"/, assert_raises(VernierRs::Error) do
                                     result.select(request: "c")
                                   end.message)
    assert_raises(VernierRs::Error) { result.select(from: middle + 60) }
    assert_raises(ArgumentError) { result.select(from: "10:42") }
  end

  def test_an_active_job_under_sidekiq_has_one_record_with_its_time_in_the_queue
    with_rails("logger", "active_job") do
      ActiveJob::Base.logger = nil
      Object.const_set(:MailJob, Class.new(ActiveJob::Base) { def perform = nil })
      MailJob.include(VernierRs::ActiveJobLabels)
      data = MailJob.new.serialize.merge("enqueued_at" => (Time.now - 60).utc.iso8601(9))
      wrapper = { "wrapped" => "MailJob", "jid" => "j1", "enqueued_at" => Time.now.to_f - 600 }
      records = recorded do
        VernierRs::SidekiqMiddleware.new.call(nil, wrapper, "mail") do
          ActiveJob::Base.execute(data.merge("provider_job_id" => "j1"))
        end
        ActiveJob::Base.execute(data)
      end

      assert_equal([["MailJob", "j1", 10], ["MailJob", data["job_id"], 1]],
                   records.map { [_1[:name], _1[:id], (_1[:queue_seconds] / 60).round] })
    end
  end

  private

  def recorded(interval: 1_000_000, &) = VernierRs.profile(interval:, &).requests

  def objects(count) = count.times { Object.new }
end
