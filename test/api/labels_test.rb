# frozen_string_literal: true

require "test_helper"

class LabelsTest < ProfilerTest
  def test_they_nest_and_are_restored_however_the_block_ends
    result = VernierRs.profile do
      VernierRs.with_labels(app: "shop", step: 1) do
        assert_raises(IndexError) do
          VernierRs.with_labels(step: :two, app: nil) { inner || raise(IndexError) }
        end
        outer
      end
      bare
    end

    assert_equal %w[outer], parts(result.select(labels: { app: "shop", step: 1 }))
    assert_equal %w[inner], parts(result.select(labels: { "step" => "two" }))
    assert_equal %w[outer inner], parts(result.select(labels: { step: nil }))
    assert_equal 7, VernierRs.with_labels(a: 1) { 7 }
  end

  def test_a_string_and_a_symbol_are_one_name
    result = VernierRs.profile do
      VernierRs.with_labels("step" => "one") do
        VernierRs.with_labels(step: "two") { inner }
        VernierRs.with_labels(step: nil) { bare }
        outer
      end
    end

    assert_equal([%w[outer], %w[inner]],
                 %w[one two].map { parts(result.select(labels: { step: _1 })) })
  end

  def test_an_interrupt_that_comes_while_a_value_is_made_text_is_not_lost
    value = Object.new
    def value.to_s = Thread.current.raise(IndexError) || "text"

    VernierRs.profile do |collector|
      assert_raises(IndexError) { VernierRs.with_labels(value:) { nil } }
      assert_raises(IndexError) do
        collector.add_marker(name: "a", start: 1, finish: 2, data: { value: })
      end
    end
  end

  def test_they_follow_fibers_and_child_threads
    result = VernierRs.profile do
      fiber = VernierRs.with_labels(who: "fiber") { Fiber.new { 2.times { Fiber.yield(inner) } } }
      VernierRs.with_labels(who: "caller") { 2.times { fiber.resume || outer } }
      VernierRs.with_labels(who: "thread") { Thread.new { bare } }.join
    end

    assert_equal([%w[inner], %w[outer], %w[bare]],
                 %w[fiber caller thread].map { parts(result.select(labels: { who: _1 })) })
  end

  def test_a_thread_that_had_them_before_the_start_or_a_pause_keeps_them
    waiter = parked_thread("waiter") { VernierRs.with_labels(job: "old") { sleep } }
    result = VernierRs.profile { |collector| bare || collector.pause.resume.then { bare } }
    part = result.select(labels: { job: "old" })

    assert_equal result.select(thread: waiter).total_weights, part.total_weights
    assert_equal(["waiter"], part.threads.values.map { _1[:name] })
  ensure
    waiter.kill.join
  end

  def test_they_reach_files_pprof_and_the_command
    result = VernierRs.profile(out: path("p.json"), allocation_interval: 1) do
      VernierRs.with_labels(route: "/a\e", state: "open") { inner || Array.new(100) { 1.._1 } }
      outer
    end
    part = result.write(out: path("p.pprof")).select(labels: { state: "open" })

    total = pprof_total("p.pprof", "-unit=ns", "-tagfocus=route=/a")
    assert_equal part.total_weights * 500_000, total
    selections = %w[p.json p.pprof].map do |name|
      VernierRs::Result.load(path(name)).select(labels: { state: "open" })
    end
    selections.each do |loaded|
      assert_equal [part.total_weights, 100],
                   [loaded.total_weights, loaded.by_class.dig("Range", :objects)]
    end
    view = succeeded(vernier_rs(*%w[view p.json --by label --state active --label route --json]))

    assert_equal([["route=/a\e, state=open", (part.total_weights * 0.0005).round(9)]],
                 JSON.parse(view.out)["hottest"].map { _1.values_at("name", "total") })
  end

  def test_the_sets_have_a_cap_that_the_profile_states_and_that_the_next_one_starts_under
    isolated do
      GC.start
      result = VernierRs.profile do
        10_001.times { |number| VernierRs.with_labels(number:) { nil } }
        VernierRs.with_labels(last: true) { inner }
      end

      assert_equal %w[inner], parts(result.select(labels: { "(labels)" => "too many" }))
      assert_includes result.to_markdown, "over 10000 sets of labels"
      following = VernierRs.profile { VernierRs.with_labels(last: true) { inner } }

      assert_equal %w[inner], parts(following.select(labels: { last: true }))
    end
  end

  def test_sidekiq_and_active_job_label_their_jobs
    with_rails("sidekiq", "active_job") do
      ActiveJob::Base.logger = ActiveSupport::Logger.new(nil)
      test = self
      job_class = Class.new(ActiveJob::Base) { define_method(:perform) { test.outer } }
      job = Object.const_set(:MailJob, job_class)
      job.include(VernierRs::ActiveJobLabels)
      chain = Sidekiq::Middleware::Chain.new.tap { _1.add(VernierRs::SidekiqMiddleware) }
      result = VernierRs.profile do
        chain.invoke(nil, { "class" => "Import" }, "slow") { inner } || job.perform_now
      end

      assert_equal %w[inner], parts(result.select(labels: { job: "Import", queue: "slow" }))
      assert_equal %w[outer], parts(result.select(labels: { job: "MailJob", queue: "default" }))
    end
  end

  def inner = sleep(0.02) && nil

  def outer = sleep(0.02) && nil

  def bare = sleep(0.02) && nil

  private

  def parts(result)
    %w[outer inner bare].select { seconds_in(result, "LabelsTest##{_1}", state: BLOCKED) > 0.005 }
  end
end
