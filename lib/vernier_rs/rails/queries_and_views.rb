# frozen_string_literal: true

require_relative "../hooks/active_support"

module VernierRs
  # The Rails hook for a profile that is always on. It subscribes only to what the reports read.
  class QueriesAndViews < Hooks::ActiveSupport
    private

    def pattern = /\A(?:sql\.active_record|render_\w+\.action_view)\z/
  end
  private_constant :QueriesAndViews
end
