# frozen_string_literal: true

require "json"
require "rbconfig"

# Leaves out the tests that don't apply here, by what can be done and never by a version or a
# system. A skip is only for something that could be installed.
module Requirements
  # The value of some code, in a process of its own. Here, it would come before the tests of a first
  # start.
  def self.probe(source)
    flags = ["-W0", "-I#{__dir__}/../../lib", "-rvernier_rs", "-r#{__dir__}/work", "-rjson"]
    script = <<~RUBY
      include Work
      def refused? = begin; yield; false; rescue VernierRs::Error; true; end
      print JSON.generate(begin; #{source}; end)
      $stdout.flush && exit!(0)
    RUBY
    JSON.parse(IO.popen([RbConfig.ruby, *flags, "-e", script], &:read), symbolize_names: true)
  end

  CAPABILITIES = probe("VernierRs.capabilities").freeze

  # What tests use to look at a process, or to plant a fault in it.
  PROC = File.exist?("/proc/self/status")
  PRELOAD = File.binread(RbConfig.ruby, 4) == "\x7FELF"

  def self.capable?(*names) = CAPABILITIES.fetch_values(*names).all?

  # For the next test.
  def needs(*capabilities) = only_if(Requirements.capable?(*capabilities))

  def only_if(condition) = condition || (@omits_next = true)

  # For all the tests of a class.
  def all_need(*capabilities) = all_only_if(Requirements.capable?(*capabilities))

  def all_only_if(condition) = condition || define_singleton_method(:runnable_methods) { [] }

  def method_added(name)
    super
    remove_method(name) if @omits_next
    @omits_next = false
  end
end
