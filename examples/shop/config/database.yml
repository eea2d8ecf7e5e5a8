production:
  adapter: sqlite3
  database: <%= File.join(Shop::DATA, "shop.sqlite3").to_json %>
  pool: 5
  timeout: 5000
