# frozen_string_literal: true

Rails.application.routes.draw do
  resources :products, only: %i[index show]
  resources :orders, only: :index
  get "track/:id", to: "orders#track"
  get "search", to: "products#search"
  get "labels", to: "reports#labels"
  get "export", to: "reports#export"
  get "status", to: "reports#disk"
  get "archive", to: "reports#archive"
end
