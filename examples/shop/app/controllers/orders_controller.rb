# frozen_string_literal: true

# The latest orders.
class OrdersController < ActionController::Base
  def index = @orders = Order.order(id: :desc).limit(100)

  def track = send_data(TrackingFeed.push(params[:id], "Order #{params[:id]} is on its way."))
end
