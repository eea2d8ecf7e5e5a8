# frozen_string_literal: true

require_relative "shop_test"

# SQLite waits for a lock by sleeping with the GVL. It counts its sleeps, and reads no clock.
class SqliteTest < ShopTest
  BUSY_WRITE = <<~RUBY
    holder, writer = Array.new(2) { SQLite3::Database.new(ARGV[0]) }
    holder.execute("BEGIN EXCLUSIVE")
    writer.busy_timeout = 1000
    result = VernierRs.profile(interval: Integer(ARGV[1])) do
      writer.execute("CREATE TABLE notes (text)")
    rescue SQLite3::BusyException
      nil
    end
    in_sqlite = result.each_sample.select { |stack, _| stack.frames[0].label.match?(/Statement/) }
    puts result.elapsed_seconds, in_sqlite.sum(&:last) * result.meta[:interval] / 1e6
  RUBY

  def test_a_busy_timeout_lasts_as_long_under_a_profile
    %w[500 10000].each do |interval|
      command = ["ruby", "-I../../lib", "-rvernier_rs", "-rsqlite3", "-e", BUSY_WRITE]
      waited, profiled = succeed(*command, path("busy.sqlite3"), interval).split.map(&:to_f)

      assert_operator waited, :>, 0.98
      assert_operator profiled, :>, 0.8 * waited
    end
  end
end
