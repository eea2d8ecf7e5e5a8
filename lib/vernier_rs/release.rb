# frozen_string_literal: true

require_relative "roots"

module VernierRs
  # The name of the deployed code, from what deploy tools leave. It is read once.
  module Release
    # Ours, and then those of Kamal, Heroku, Render, Railway, Dokku, Coolify and Cloud Run.
    VARIABLES = %w[VERNIER_RELEASE KAMAL_VERSION HEROKU_BUILD_COMMIT HEROKU_SLUG_COMMIT
                   RENDER_GIT_COMMIT RAILWAY_GIT_COMMIT_SHA GIT_REV SOURCE_COMMIT K_REVISION].freeze
    # Capistrano's and Mina's, in the application's root.
    FILE = "REVISION"
    LONGEST = 200

    class << self
      attr_writer :current

      # Nil if nothing says.
      def current(root = nil)
        return @current if defined?(@current)

        named = VARIABLES.filter_map { clean(ENV.fetch(_1, nil)) }.first
        @current = named || in_file(root || Roots.working_directory)
      end

      # The first line of any text, or nil if that is blank.
      def clean(text)
        line = String.new(text.to_s, encoding: "UTF-8").scrub[/\A\uFEFF?\s*(.*)/, 1].strip
        line[0, LONGEST].freeze unless line.empty?
      end

      private

      def in_file(root)
        path = File.join(root, FILE) if root
        clean(File.binread(path, 4 * LONGEST)) if path && File.file?(path)
      rescue SystemCallError
        nil
      end
    end
  end
  private_constant :Release
end
