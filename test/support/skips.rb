# frozen_string_literal: true

require "minitest"

# CI installs everything that the tests need, so a skip there would hide a broken set-up.
module NoSkips
  def skip(reason = nil, *) = flunk("CI may not skip a test: #{reason}")
end

Minitest::Test.prepend(NoSkips) if ENV["CI"] == "true"
