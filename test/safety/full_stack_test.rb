# frozen_string_literal: true

require "test_helper"

# An allocation hook that meets the end of the machine stack hangs Ruby. So can Ruby's own
# allocator, now and then, so these go near the end, and not over it.
class FullStackTest < ProfilerTest
  MODES = [{ allocation_interval: 1 }, { mode: :retained }].freeze
  NOTE = "allocations were missed while a stack was nearly full"

  # Recurses until Ruby calls the stack full and 5 kB further, makes ten Regexps there, and may
  # raise.
  SINK = <<~C
    typedef unsigned long VALUE;
    extern VALUE rb_cRegexp, rb_eSysStackError, rb_obj_alloc(VALUE), rb_ary_push(VALUE, VALUE);
    extern int ruby_stack_check(void);
    extern void rb_raise(VALUE, const char *, ...);
    static void descend(VALUE list, int further, int raises) {
      volatile char room[512];
      room[0] = 0;
      if (further > 0) return descend(list, further - ruby_stack_check(), raises);
      for (int i = 0; i < 10; i++) rb_ary_push(list, rb_obj_alloc(rb_cRegexp));
      if (raises) rb_raise(rb_eSysStackError, "too deep");
    }
    void sink(VALUE list, int raises) { descend(list, 10, raises); }
  C

  def test_the_hook_is_off_near_the_end_and_the_profile_says_so
    works = ["Thread.new { $sink.call(0) }.join", "Fiber.new { $sink.call(0) }.resume"]
    MODES.product(works).each do |options, work|
      assert_equal "[10, nil, 50, true]", outcome_of(options, work)
    end
  end

  def test_it_is_on_again_after_a_fiber_has_died_there
    work = "begin; Fiber.new { $sink.call(1) }.resume; rescue SystemStackError; GC.start; end"

    MODES.each { |options| assert_equal "[10, nil, 50, true]", outcome_of(options, work) }
  end

  def test_a_profile_that_missed_nothing_has_no_note
    MODES.each { |options| assert_equal "[0, nil, 50, false]", outcome_of(options, "nil") }
  end

  private

  # How many objects were made at the bottom, how many of them were seen, how many later ones, and
  # whether it says so.
  def outcome_of(options, work)
    File.write(path("sink.c"), SINK)
    succeeded(run_command(*%w[cc -O0 -shared -fPIC sink.c -o libsink.so], *undefined_symbols))
    succeeded(run_script(<<~RUBY, "-rfiddle")).out.chomp
      sink = Fiddle::Function.new(Fiddle.dlopen("./libsink.so")["sink"],
                                  %i[uintptr_t int], :void, need_gvl: true)
      deep = []
      $sink = ->(raises) { sink.call(Fiddle.dlwrap(deep), raises) }
      Later = Class.new
      result = VernierRs.profile(**#{options}) { #{work}; $later = Array.new(50) { Later.new } }
      p [deep.size, *%w[Regexp Later].map { result.by_class.dig(_1, :objects) },
         result.to_markdown.include?(#{NOTE.dump})]
    RUBY
  end

  def undefined_symbols = RUBY_PLATFORM.include?("darwin") ? %w[-undefined dynamic_lookup] : []
end
