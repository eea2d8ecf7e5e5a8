# frozen_string_literal: true

require "fileutils"
require "json"
require "minitest/autorun"
require "stringio"
require "timeout"
require "tmpdir"
require "zlib"
require "vernier_rs"

require_relative "support/diagnoses"
require_relative "support/frameworks"
require_relative "support/isolation"
require_relative "support/libc"
require_relative "support/listening"
require_relative "support/pages"
require_relative "support/programs"
require_relative "support/readings"
require_relative "support/sketches"
require_relative "support/skips"
require_relative "support/stacks"
require_relative "support/tools"
require_relative "support/viewers"
require_relative "support/waiting"
require_relative "support/work"

Warning[:experimental] = false

class ProfilerTest < Minitest::Test
  include Diagnoses
  include Frameworks
  include Isolation
  include Listening
  include Pages
  include Programs
  include Readings
  include Sketches
  include Tools
  include Viewers
  include Waiting
  include Work

  LINUX = RUBY_PLATFORM.include?("linux")

  # Leaves the next test undefined on a Ruby or a system that it doesn't apply to. A skip is only
  # for something that could be installed.
  def self.only_if(condition) = @omits_next = !condition

  def self.method_added(name)
    super
    remove_method(name) if @omits_next
    @omits_next = false
  end

  def teardown
    FileUtils.rm_rf(@folder) if @folder
  end

  private

  # A folder that lasts for one test.
  def folder = @folder ||= File.realpath(Dir.mktmpdir)

  def path(name) = File.join(folder, name)

  # Waits for another thread or process to make the block true.
  def await
    deadline = now + Isolation::TIMEOUT
    now < deadline ? sleep(0.01) : flunk("it never happened") until yield
    true
  end

  # Profiles the block, and returns the result and the block's own duration.
  def profile_timed(**options, &)
    took = nil
    result = VernierRs.profile(**options) { took = timed(&) }
    [result, took]
  end
end

# A class whose tests all apply only to Linux.
class LinuxTest < ProfilerTest
  def self.runnable_methods = LINUX ? super : []
end

# A class whose tests run whole frameworks. Debian builds their gems only for Ruby 3.3.
class StackTest < ProfilerTest
  include Stacks

  def self.runnable_methods
    ENV.key?("BUNDLE_GEMFILE") || (LINUX && RUBY_VERSION.start_with?("3.3.")) ? super : []
  end
end
