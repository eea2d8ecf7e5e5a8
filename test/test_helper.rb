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
require_relative "support/requirements"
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

  extend Requirements

  PROC = Requirements::PROC
  PRELOAD = Requirements::PRELOAD

  def teardown
    FileUtils.rm_rf(@folder) if @folder
  end

  private

  def capable?(...) = Requirements.capable?(...)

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

# A class whose tests run whole frameworks. Debian builds their gems for one Ruby.
class StackTest < ProfilerTest
  include Stacks

  all_only_if ENV.key?("BUNDLE_GEMFILE") || Stacks.built_for_this_ruby?
end
