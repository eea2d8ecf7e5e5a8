# frozen_string_literal: true

require "test_helper"

# N+1s and batches, as Active Record itself sends them.
class QueryShapesTest < StackTest
  def with_posts
    with_stack("logger", "active_record", "sqlite3") do
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
      ActiveRecord::Base.connection.create_table(:posts) { _1.integer :kind }
      ActiveRecord::Base.connection.create_table(:notes) { _1.integer :post_id, :size }
      %i[Post Note].each { Object.const_set(_1, Class.new(ActiveRecord::Base)) }
      Post.has_many :notes
      Post.insert_all(Array.new(40) { { kind: 1 } })
      Note.insert_all(Array.new(120) { { post_id: 1 + (_1 % 40), size: _1 } })
      yield
    end
  end

  def found(&page)
    page.call
    result = VernierRs.profile(hooks: %i[rails sequel], interval: 200) do
      repeat_for(0.15) { VernierRs.request("page", &page) }
    end
    result.findings.select { _1[:rule] == :n_plus_one }
  end

  def advice_for_each_post(&) = found { Post.all.each(&) }.map { _1[:advice] }

  def test_the_remedy_follows_the_statement
    with_posts do
      { "with includes or preload" => proc { _1.notes.to_a },
        "where(post_id: all).group(:post_id).count," => proc { _1.notes.count },
        "where(post_id: all).group(:post_id).maximum," => proc { _1.notes.maximum(:size) },
        "where(post_id: all).distinct.pluck(:post_id).to_set," => proc { _1.notes.exists? },
        "where(post_id: all).pluck(:post_id, ...)," => proc { _1.notes.pluck(:size) },
        "where(id: all).index_by(&:id)," => proc { Note.find(_1.id) },
        "where(post_id: all).group_by(&:post_id)," =>
          proc { _1.notes.where(size: 1..).order(:size).limit(2).to_a },
        "in one query before the loop, and" => proc { Note.offset(_1.id).first },
        "keep the result" => proc { Note.count } }.each do |advice, step|
        assert_equal [true], advice_for_each_post(&step).map { _1.include?(advice) }, advice
      end
    end
  end

  def test_sequels_queries_get_sequels_methods
    with_stack("sequel", "sqlite3") do
      database = Sequel.sqlite
      database.run("CREATE TABLE posts (id integer PRIMARY KEY, post_id integer)")
      database[:posts].import([:post_id], Array.new(40) { [_1 + 1] })
      post = Object.const_set(:Post, Class.new(Sequel::Model(database[:posts])))
      post.one_to_many :posts

      assert_equal(["Load them together, with eager."], advice_for_each_post { _1.posts.size })
      assert_match(/where\(id: all\).as_hash\(:id\)/, advice_for_each_post { post[_1.id] }.first)
    end
  end

  def test_a_query_that_the_cache_answers_is_kept
    with_posts do
      again = found { Note.cache { 40.times { Note.where(size: 3).to_a } } }

      assert_equal([true], again.map { _1[:advice].include?("keep the result") })
    end
  end

  def test_two_through_one_call_are_both_found
    with_posts do
      both = found { 20.times { |id| [Post, Note].each { _1.find(id + 1) } } }

      assert_equal %w[notes posts], both.map { _1[:message][/20 a request from (\w+)/, 1] }.sort
    end
  end

  def test_batches_are_none
    by_hand = lambda do |scope|
      page = scope.order(:id).limit(3).to_a
      page = scope.where(id: (page.last.id + 1)..).order(:id).limit(3).to_a while page.any?
    end
    with_posts do
      assert_empty(found { Post.preload(:notes).find_each(batch_size: 1, &:id) })
      assert_empty(found { Post.in_batches(of: 3) { _1.sum(:kind) } })
      assert_empty(found { Post.where(kind: 1).in_batches(of: 3) { _1.pluck(:kind) } })
      assert_empty(found { by_hand.call(Post.where(kind: 1).preload(:notes)) })
      assert_empty(found { 12.times { Note.where(id: [*_1..(_1 + 50)]).pluck(:size) } })
    end
  end

  def test_one_inside_a_batch_is_found
    with_posts do
      inside = found { Post.find_each(batch_size: 20) { _1.notes.to_a } }

      assert_equal(["notes"], inside.map { _1[:message][/from (\w+)/, 1] })
    end
  end
end
