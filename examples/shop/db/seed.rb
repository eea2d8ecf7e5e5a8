# frozen_string_literal: true

require_relative "../config/environment"

ActiveRecord::Schema.verbose = false
ActiveRecord::Schema.define do
  create_table(:customers, force: true) { |table| table.string :name }
  create_table(:orders, force: true) { |table| table.integer :customer_id, :cents }
  create_table :products, force: true do |table|
    table.string :name, :description
    table.integer :cents
  end
end

random = Random.new(1)
Customer.insert_all(Array.new(500) { { name: "Customer #{_1}" } })
orders = Array.new(5000) { { customer_id: (_1 % 500) + 1, cents: random.rand(100..99_999) } }
Order.insert_all(orders)
products = Array.new(200) do |number|
  { name: "Product #{number}", description: "Very good. " * 400, cents: 500 + number }
end
Product.insert_all(products)
