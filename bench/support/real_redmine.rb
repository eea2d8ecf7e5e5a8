# frozen_string_literal: true

module Bench
  # Debian's Redmine, in this process. bin/programs sets it up.
  module RealRedmine
    ISSUES = "/projects/shop/issues"
    # What its users mostly ask for.
    PAGES = [ISSUES, "/issues/7", "/projects/shop", "/issues/120", "/projects"].freeze

    class << self
      # Boots Redmine, and returns it as a Rack application whose requests are recorded. The block
      # runs before the initializers.
      def boot(yjit: true, &block)
        app = application(yjit:, &block)
        @app = VernierRs::Middleware.new(app)
      end

      # The same, with nothing around the application.
      def application(yjit: true)
        Dir.chdir(ENV.fetch("REDMINE"))
        require "./config/application"
        Rails.application.config.logger = ActiveSupport::Logger.new(nil)
        yield if block_given?
        require "./config/environment"
        RubyVM::YJIT.enable if yjit
        Rails.application
      end

      # Serves a request on this thread, and returns its body.
      def get(path)
        response = Rack::MockRequest.new(@app).get(path)
        response.ok? ? response.body : abort("Redmine answered #{path} with #{response.status}")
      end

      def browse(requests, pages = PAGES) = pages.cycle.first(requests).each { get(_1) }
    end
  end
end
