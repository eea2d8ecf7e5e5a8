# frozen_string_literal: true

require "test_helper"

class RailsNamesTest < StackTest
  CONTROLLER = <<~RUBY
    class PagesController < ActionController::Base
      skip_forgery_protection
      def show = head(:ok)
      def crack = raise(IOError)
      def sorry = head(params[:status].to_i)
      def told = render(plain: request.route_uri_pattern)
      def view = render(inline: "<%= raise KeyError %>")

      def borrow
        Rails.application.routes.call(request.env.merge("PATH_INFO" => "/pots/1"))
        head :ok
      end
    end
  RUBY

  def test_an_error_page_never_renames_a_request_and_its_exception_is_kept
    with_app(error_pages: true) do
      draw do
        post "pots/:id", to: "pages#crack"
        get "lambda/:name", to: ->(_) { raise KeyError }
        mount ->(_) { raise EOFError }, at: "/api"
        match ":status", to: "pages#sorry", via: :all, status: /\d{3}/
      end

      assert_equal [["POST /pots/:id", 500, "IOError", "PagesController#crack"],
                    ["GET /lambda/:name", 500, "KeyError", nil],
                    ["GET /api/orders/:id", 500, "EOFError", nil],
                    ["PUT (not found)", 404, "ActionController::RoutingError", nil]],
                   fields(%i[name status exception action], "POST /pots/1", "GET /lambda/ann",
                          "GET /api/orders/1", "PUT /no/such/page")
    end
  end

  def test_the_page_for_developers_leaves_the_exception_too
    with_app(error_pages: false) do
      draw { %w[crack view].each { get _1, to: "pages##{_1}" } }

      assert_equal [["IOError"], ["KeyError"]], fields([:exception], "GET /crack", "GET /view")
    end
  end

  def test_the_method_is_the_one_that_the_application_saw
    with_app do
      draw { delete "pots/:id", to: "pages#show" }
      records = VernierRs.profile do
        %w[delete patch].each { client.post("/pots/1", params: { _method: _1 }) }
      end.requests

      assert_equal([["DELETE /pots/:id", "DELETE"], ["PATCH (not found)", "PATCH"]],
                   records.map { [_1[:name], _1[:labels][:method]] })
    end
  end

  def test_routes_without_a_controller_keep_their_patterns
    with_app do
      draw do
        root to: redirect("/pots/1")
        get "invite/:token", to: redirect("/")
        get "up/:probe", to: ->(_) { [200, {}, []] }, format: false
        get "pots/:id", to: "pages#crack", constraints: ->(_) { false }
        get "pots/:slug", to: "pages#show"
        get "borrow", to: "pages#borrow"
      end

      assert_equal ["GET /", "GET /invite/:token", "GET /up/:probe", "GET /pots/:slug",
                    "GET /borrow"],
                   names("/", "/invite/banana", "/up/banana", "/pots/1", "/borrow")
    end
  end

  def test_a_mounted_applications_endpoints_are_apart_under_its_pattern
    with_app("sinatra/base") do
      sinatra = Sinatra.new do
        set :host_authorization, permitted_hosts: []
        before("/private/*") { halt 401 }
        get("/hello/:name") { "hello" }
      end
      draw do
        mount sinatra, at: "/:shop/api"
        mount ->(_) { [302, {}, []] }, at: "/:shop/api"
        mount sinatra, at: "/"
        get "after/:name", to: "pages#show"
      end

      assert_equal ["GET /:shop/api/hello/:name", "GET /:shop/api/users/:id", "GET /:shop/api",
                    "GET /:shop/api/(unrouted)", "GET /hello/:name", "GET /after/:name",
                    "GET (not found)"],
                   names("/north/api/hello/ann", "/south/api/users/ann", "/south/api",
                         "/north/api/private/ann", "/hello/ann", "/after/ann", "/nowhere")
    end
  end

  def test_an_engines_route_follows_its_mounts_and_the_engine_is_told_its_own
    with_app do
      engine = Object.const_set(:Blog, Class.new(Rails::Engine) { config.root = Dir.pwd })
      engine.routes.draw { get "posts/:slug", to: "pages#told" }
      draw { mount engine, at: "/:shop/blog" }

      assert_equal ["GET /:shop/blog/posts/:slug"], names("/north/blog/posts/hello")
      assert_equal "/posts/:slug(.:format)", client.get("/north/blog/posts/hello").body
    end
  end

  def test_each_format_that_rails_knows_has_a_row_and_no_other_has
    with_app do
      draw { get "issues", to: "pages#show" }
      result = VernierRs.profile(out: path("p.json")) do
        %w[/issues /issues.pdf /issues?format=pdf /issues.banana].each { client.get(_1) }
        %w[text/csv x/banana */*].each { client.get("/issues", "HTTP_ACCEPT" => _1) }
      end

      assert_equal([["GET /issues", "PagesController#show"]],
                   result.requests.map { _1.values_at(:name, :action) }.uniq)
      assert_equal(["html", "pdf", "pdf", nil, "csv", nil, nil],
                   VernierRs::Result.load(path("p.json")).requests.map { _1[:format] })
      assert_equal ["GET /issues (csv)", "GET /issues (pdf)"],
                   result.to_markdown.scan(%r{GET /issues \\?\(\w+\\?\)}).uniq.sort
      refute_includes result.to_firefox, "banana"
    end
  end

  private

  def with_app(*features, error_pages: true)
    with_stack("logger", "rails", "action_controller/railtie", "action_view/railtie", "rack/mock",
               *features) do
      require "vernier_rs/rails"
      Dir.chdir(File.dirname(path("root")))
      app = Object.const_set(:App, Class.new(Rails::Application))
      configure(app.config, error_pages)
      app.config.exceptions_app = app.routes
      app.initialize!
      TOPLEVEL_BINDING.eval(CONTROLLER)
      yield
    end
  end

  def configure(config, error_pages)
    config.root = Dir.pwd
    config.eager_load = false
    config.logger = Logger.new(nil)
    config.secret_key_base = "0" * 64
    config.hosts.clear
    config.consider_all_requests_local = !error_pages
    config.action_dispatch.show_exceptions = :all
  end

  def draw(&) = Rails.application.routes.draw(&)

  def client = Rack::MockRequest.new(Rails.application)

  def fields(keys, *lines)
    VernierRs.profile { lines.each { client.request(*_1.split) } }
             .requests.map { _1.values_at(*keys) }
  end

  def names(*paths) = fields([:name], *paths.map { "GET #{_1}" }).flatten
end
