# frozen_string_literal: true

# The catalogue.
class ProductsController < ActionController::Base
  def index = @products = Product.order(:name).limit(30)

  def show
    product = Product.find(params[:id])
    RecentlyViewed.remember(request.request_id, product)
    render json: product
  end
end
