# frozen_string_literal: true

# The shop, with an action that puts its secret wherever Rails would report it.

require_relative "../config/application"

Rails.configuration.vernier_rs.slower_than = 0.05
Rails.configuration.vernier_rs.pyroscope = { url: ENV.fetch("PYROSCOPE"), app: "shop" }
Rails.configuration.cache_store = :memory_store
Rails.application.initialize!

# Holds a request back before it is routed, and in its action, until the test has seen it there.
HOLD = lambda do |place|
  sleep 0.01 while File.exist?(File.join(ENV.fetch("HOLDS"), place))
  sleep 0.06
end

# Any page that a visitor's name or token is sent to.
class GreetingsController < ActionController::Base
  skip_forgery_protection

  def show
    secret = params[:name]
    query(secret)
    cache(secret)
    ActiveSupport::Notifications.instrument("greeted.shop", secret:)
    HOLD.call("action")
    raise ArgumentError, "no such visitor: #{secret}" if params[:fail]

    redirect_to "/hello/#{secret}?token=#{secret}"
  end

  private

  def query(secret)
    2.times do
      Customer.where(name: secret).annotate("for #{secret}").to_a
      Customer.where("name IN (?)", [secret, "it's #{secret}"]).to_a
      Customer.connection.select_all(%(SELECT id AS [it's] FROM customers WHERE name = '#{secret}'))
      Customer.connection.select_all(%(SELECT ' #{secret}', "#{secret}" -- #{secret}))
    rescue ActiveRecord::StatementInvalid
      nil
    end
  end

  def cache(secret)
    Rails.cache.fetch(["visitors", secret]) { secret }
    Rails.cache.write_multi("session:#{secret}" => secret, "#{secret}@example.com" => secret)
    Rails.cache.read_multi("seen/#{secret}-1", "user/#{secret}")
    Rails.cache.delete_matched(/#{secret}/)
  end
end

Rails.application.routes.draw do
  match "hello/:name", to: "greetings#show", via: :all
  mount ->(_env) { HOLD.call("mounted") && [200, {}, ["ok"]] }, at: "/api"
end

# Runs inside the profiler's middleware, and before the router.
Rails.application.routes.singleton_class.prepend(
  Module.new { def call(env) = HOLD.call("router") && super }
)

run Rails.application
