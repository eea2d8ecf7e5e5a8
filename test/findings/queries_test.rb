# frozen_string_literal: true

require "test_helper"

class QueryFindingsTest < ProfilerTest
  SUPPORT = %w[active_support active_support/notifications].freeze
  ONE = %(SELECT "users".* FROM "users" WHERE "users"."id" = 7 LIMIT 1)
  PAGE = %(SELECT "users".* FROM "users" WHERE "users"."id" > 7 ORDER BY "users"."id" LIMIT 1000)

  def ask(sql) = ActiveSupport::Notifications.instrument("sql.active_record", sql:) { sleep 0.002 }

  def serve(count, &)
    VernierRs.profile(hooks: :rails) { count.times { VernierRs.request("GET /users", &) } }
  end

  def test_a_query_for_each_row
    with_rails(*SUPPORT) do
      sick = serve(4) { sleep(0.01) && 25.times { ask(ONE) } }
      cured = serve(4) { sleep(0.01) && ask(%(SELECT * FROM "users" WHERE "id" IN (1, 2))) }
      message = %r{\AN\+1 query: 25 a request from users, .* in all, \d+% of GET /users\z}
      found = assert_finds(:n_plus_one, sick, message, at: :ask)

      assert_time seconds_in(sick, "#ask"), found[:seconds]
      assert_operator cured.elapsed_seconds, :<, sick.elapsed_seconds
    end
  end

  def test_one_a_request_pages_writes_and_trifles_are_not_it
    with_rails(*SUPPORT) do
      refute_finds :n_plus_one, serve(50) { ask(ONE) }
      refute_finds :n_plus_one, serve(2) { 25.times { ask(PAGE) } }
      refute_finds :n_plus_one, serve(2) { 25.times { ask("INSERT INTO users VALUES (1)") } }
      refute_finds :n_plus_one, serve(1) { 12.times { query(ONE) } && sleep(0.3) }
    end
  end

  def test_a_script_is_one_request_but_fibers_requests_are_many
    with_async(*SUPPORT) do
      script = VernierRs.profile(hooks: :rails) { 40.times { ask(ONE) } }
      server = VernierRs.profile(hooks: :rails) do
        Async { 40.times { Async { VernierRs.request("page") { sleep(0.05) && ask(ONE) } } } }
      end

      assert_finds :n_plus_one, script, /40 in a row/
      refute_finds :n_plus_one, server
    end
  end
end
