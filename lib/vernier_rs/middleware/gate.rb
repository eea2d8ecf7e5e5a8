# frozen_string_literal: true

module VernierRs
  class Middleware
    # Decides whether a request may be profiled. A profile shows the application's code and queries.
    class Gate
      ENVIRONMENTS = %w[RAILS_ENV APP_ENV RACK_ENV].freeze
      LOOPBACK = /\A(?:(?:::ffff:)?127(?:\.\d{1,3}){3}|::1)\z/i
      # Names that no DNS server has a say in.
      LOCAL_HOST = /\A(?:(?:[\w-]+\.)*localhost\.?|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?\z/i
      PROXY_HEADER =
        /\AHTTP_(?:FORWARDED|X_FORWARDED_\w+|X_REAL_IP|VIA|\w*CLIENT_IP|CF_CONNECTING_IP)\z/

      def initialize(permit)
        @permit = Check.callable(:permit, permit, "the request")
        @unsaid = [true]
      end

      def admits?(env)
        return permitted?(env) if @permit

        objection = environment_objection || address_objection(env) || host_objection(env)
        return true unless objection

        decline(env, "#{objection}. To decide for yourself, give the middleware a permit:, " \
                     "or set config.vernier_rs.permit")
      end

      private

      # +permit+ may fail on a query string that the application would accept.
      def permitted?(env)
        require "rack" unless defined?(::Rack::Request)
        @permit.call(::Rack::Request.new(env))
      rescue StandardError => e
        decline(env, "permit: raised #{e.class}")
      end

      def environment_objection
        names = ENV.values_at(*ENVIRONMENTS) << (::Rails.env.to_s if defined?(::Rails.env))
        other = (names - [nil, "", "development", "test"]).first
        "the environment is #{other.inspect}" if other
      end

      # A request without an address is a call from within the process.
      def address_objection(env)
        address = env["REMOTE_ADDR"]
        return "it came from #{address.inspect}" unless address.nil? || LOOPBACK.match?(address.b)

        "it came through a proxy" if env.each_key.any?(PROXY_HEADER)
      end

      # A web page can point its own name at this machine, and so have a browser make a local
      # request. A browser always sends that name.
      def host_objection(env)
        host = env["HTTP_HOST"]
        "its Host isn't localhost or a loopback address" if host && !LOCAL_HOST.match?(host.b)
      end

      def decline(env, reason)
        if @unsaid.pop
          errors = env["rack.errors"] || $stderr
          errors.puts("vernier_rs: a request wasn't profiled, since #{reason}.")
        end
        false
      end
    end
    private_constant :Gate
  end
end
