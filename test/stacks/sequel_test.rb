# frozen_string_literal: true

require "test_helper"

class SequelTest < StackTest
  def look_up(db, shelf) = db[:pots].where(shelf:, owner: "ann's secret\\").all

  def geocode = IO.pipe { |reader, _| reader.wait_readable(0.4) }

  def with_pots(url, **options)
    with_stack("sequel") do
      db = Sequel.connect(url, **options)
      db.run("CREATE TABLE pots (shelf integer, owner text)")
      yield db.freeze
    end
  end

  def statements(result) = markers(result.main_thread, "sql.sequel").map { _1.last[:sql] }

  def test_queries_are_counted_lose_their_values_and_show_an_n_plus_one
    with_pots(postgres_url) do |db|
      result = VernierRs.profile(hooks: :sequel) do
        repeat_for(0.4) do
          VernierRs.request("page") { db.transaction { 40.times { look_up(db, _1) } } }
        end
      end
      row = view_json(result, "--requests").fetch("queries").first

      assert_equal [40], result.requests.map { _1[:queries] }.uniq
      assert_equal [%(SELECT * FROM "pots" WHERE (("shelf" = ?) AND ("owner" = ?))),
                    40 * result.requests.size, 40],
                   row.values_at("name", "count", "most")
      assert_finds :n_plus_one, result, /40 a request from pots/, at: :look_up
      refute_includes result.to_firefox, "secret"
      later = VernierRs.profile { VernierRs.request("page") { look_up(db, 1) } }

      assert_equal [nil, []], [later.requests.first[:queries], statements(later)]
    end
  end

  def test_a_query_inside_anothers_rows_takes_no_time_twice_and_an_error_passes_through
    with_pots("sqlite:/") do |db|
      db[:pots].insert(shelf: 1)
      result = VernierRs.profile(hooks: :sequel) do
        db[:pots].each { look_up(db, _1[:shelf]) }
        assert_raises(Sequel::DatabaseError) { db[:lids].where(name: "secret").all }
      end
      times = markers(result.main_thread, "sql.sequel").flat_map { _1[2, 2] }

      assert_equal [6, times.sort], [times.size, times]
      assert_equal "SELECT * FROM `lids` WHERE (`name` = ?)", statements(result).last
    end
  end

  def test_the_hook_waits_for_sequel_and_bears_a_gem_that_wraps_its_logging_by_alias
    File.write(path("app.rb"), <<~RUBY)
      abort "loaded too soon" if defined?(Sequel)
      require "sequel"
      class Sequel::Database
        alias plain_log log_connection_yield
        def log_connection_yield(*arguments, &) = plain_log(*arguments, &)
      end
      Sequel.mock(host: "postgres")[:pots].where(id: [1, 2]).all
    RUBY
    succeeded(vernier_rs("run", "--hooks", "sequel", "-o", "p.json",
                         RbConfig.ruby, *stack_flags("sequel"), "app.rb"))

    assert_equal [%(SELECT * FROM "pots" WHERE ("id" IN (?, ...)))],
                 statements(VernierRs::Result.load(path("p.json")))
  end

  %i[threaded timed_queue sharded_threaded].each do |pool_class|
    define_method("test_a_wait_for_the_#{pool_class}_pool_has_its_holders") do
      with_stack("sequel") do
        db = Sequel.mock(pool_class:, max_connections: 2, servers: { replica: {} })
        holders = Array.new(2) { parked_thread("holder") { db.synchronize { geocode } } }
        if pool_class == :sharded_threaded
          holders << parked_thread("reader") { db.synchronize(:replica) { sleep 0.4 } }
        end
        result = VernierRs.profile { look_up(db, 1) }
        holders.each(&:join)
        waits = waits_under(result, "#look_up")

        assert_equal :pool, waits.first[:kind]
        assert_operator held_share(waits, "#geocode"), :>, 0.9
        assert_includes view(result), "on a pool in sequel (all 2 connections held)"
      end
    end
  end
end
