# frozen_string_literal: true

require "test_helper"

# Other code may wrap the methods that the gem wraps, in either way and in either order.
class WrappersTest < ProfilerTest
  def test_fork_and_exit_bang_reach_both_the_other_wrapper_and_ours
    wrappers = [by_alias("Process.singleton_class", :_fork) + by_alias("Kernel", :exit!),
                by_prepend("Process.singleton_class", :_fork) + by_prepend("Kernel", :exit!)]
    wrappers.product(%i[itself reverse]).each do |wrapper, order|
      set_up = [wrapper, "require 'vernier_rs/autorun'"].public_send(order).join("\n")
      outcome = run_script(<<~RUBY, env: { "VERNIER_OUTPUT_DIR" => folder })
        $stdout.sync = true
        #{set_up}
        _, status = Process.wait2(fork { second_work(0.05); exit!(7) })
        print status.exitstatus
      RUBY

      assert_equal "_fork exit! 7", succeeded(outcome).out, set_up
      files = Dir[path("*.gz")]
      children = files.count { strings_in(read_profile(_1)).include?("Work#second_work") }
      assert_equal 1, children, set_up
      FileUtils.rm(files)
    end
  end

  # Another profiler sends the signal itself, and waits for its own handler to answer.
  def test_a_native_handler_that_was_there_first_keeps_the_signal
    isolated do
      address = Libc.take_sigprof
      during = nil
      result = VernierRs.profile do
        first_work(0.1)
        during = Libc.handler
      end

      assert_equal [address, address, :safepoint], [during, Libc.handler, result.meta[:sampling]]
      assert_whole result
    end
  end

  private

  def by_alias(owner, name)
    <<~RUBY
      #{owner}.class_eval do
        alias_method :"unwrapped_#{name}", :#{name}
        def #{name}(*arguments) = (print "#{name} "; unwrapped_#{name}(*arguments))
      end
    RUBY
  end

  def by_prepend(owner, name)
    "#{owner}.prepend(Module.new { def #{name}(*) = (print '#{name} '; super) })\n"
  end
end
