# frozen_string_literal: true

module VernierRs
  class Middleware
    module Integrations
      # Falcon keeps a request's socket behind its own request object.
      module Falcon
        def self.socket(env)
          request = env["protocol.http.request"]
          connection = request.connection if request.respond_to?(:connection)
          connection.stream if connection.respond_to?(:stream)
        end
      end
    end
  end
end
