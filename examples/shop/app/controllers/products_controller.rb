# frozen_string_literal: true

# The catalogue.
class ProductsController < ActionController::Base
  def index = @products = Product.order(:name).limit(30)

  def search
    pattern = "%#{Product.sanitize_sql_like(params[:q].to_s)}%"
    found = Product.where("name LIKE ?", pattern).limit(20).to_a
    ActiveSupport::Notifications.instrument("search.shop", query: params[:q], found:)
    render json: found.map(&:name)
  end

  def show
    product = Product.find(params[:id])
    RecentlyViewed.remember(request.request_id, product)
    render json: product
  end
end
