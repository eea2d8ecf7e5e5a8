# frozen_string_literal: true

module VernierRs
  class Middleware
    # Wraps a response's body of any kind, and ends the request when the body is closed.
    class Body
      # Whether a body has no code of its own to run.
      def self.plain?(body) = body.nil? || (body.instance_of?(Array) && !body.respond_to?(:close))

      def initialize(body, request)
        @body = body
        @request = request
      end

      def close
        @request.read_body { @body.close } if @body.respond_to?(:close)
      ensure
        @request.finish
      end

      private

      def respond_to_missing?(name, with_private) = @body.respond_to?(name, with_private)

      # By Rack's rules, +to_ary+ closes the body.
      def method_missing(name, ...)
        @request.read_body { @body.__send__(name, ...) }
      ensure
        @request.finish if name == :to_ary
      end
    end
    private_constant :Body
  end
end
