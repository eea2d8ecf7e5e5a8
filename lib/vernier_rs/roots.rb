# frozen_string_literal: true

require "rbconfig"

module VernierRs
  # The folders that tell the application's code from gems and the standard library.
  module Roots
    @real = {}

    class << self
      def working_directory
        Dir.pwd
      rescue SystemCallError
        nil
      end

      def describe(app)
        gems = defined?(Gem) && Gem.respond_to?(:path) ? Gem.path : []
        { app:, gems: gems | gems.map { real(_1) }, stdlib: real(RbConfig::CONFIG["rubylibdir"]),
          ruby_version: RUBY_VERSION }
      end

      private

      # Frames have real paths. Finding them takes longer than the rest of a stop.
      def real(folder) = @real[folder] ||= File.exist?(folder) ? File.realpath(folder) : folder
    end
  end
  private_constant :Roots
end
