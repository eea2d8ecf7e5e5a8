# frozen_string_literal: true

module VernierRs
  class Middleware
    # An Exchange's route, as one of a bounded set of labels: the framework's pattern, or else the
    # path, with ":id" for any part that may be a value. No method here returns the raw path.
    #
    # The exchange is the value of its own +route+ label, so only a running profile calls #to_s.
    module Route
      VERBS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY PROPFIND]
              .to_h { [_1, _1] }.freeze
      OTHER = "(other)"
      NOT_FOUND = "(not found)"
      UNROUTED = "(unrouted)"

      # The paths that may label a request that has yet to be answered, and those that the
      # application is known to serve. A scanner can use up only the first.
      SEEN = {} # rubocop:disable Style/MutableConstant
      SERVED = {} # rubocop:disable Style/MutableConstant
      MOST = 200

      # Where applications are mounted, which may be a part of the path that any client chooses.
      MOUNTS = {} # rubocop:disable Style/MutableConstant
      MOST_MOUNTS = 20

      def to_s
        self.route ||= SERVED[masked_path] || (awaits_pattern ? UNROUTED : admit(SEEN) || OTHER)
      end

      private

      def read_request_line(env)
        method = env["REQUEST_METHOD"]
        self.verb = VERBS[method] || (method && "OTHER")
        # Such a router may take any word of the path for a value.
        self.awaits_pattern = env.key?("action_dispatch.routes") || defined?(::Sinatra)
        self.script_name = env["SCRIPT_NAME"]
        self.path = env["PATH_INFO"]
      end

      def use_pattern(script_name, pattern)
        self.has_pattern = true
        self.route = pattern.delete_suffix("(.:format)")
        return if script_name.nil? || script_name.empty?

        self.route = "#{admit(MOUNTS, mask(script_name), MOST_MOUNTS) || "/*"}#{route.b}"
      end

      # Call once the application has answered. Returns whether the label changed.
      def settle_route
        return false if has_pattern

        before = route
        pattern = env["action_dispatch.route_uri_pattern"] || env["sinatra.route"]&.[](/ (.*)/, 1)
        if pattern
          use_pattern(script_name, pattern)
          admit(SERVED) if route == path
        else
          self.route = SERVED[masked_path] || without_pattern
        end
        route != before
      end

      # A middleware may refuse or redirect a request that would have had a pattern.
      def without_pattern
        return NOT_FOUND if status == 404
        return UNROUTED if awaits_pattern && !status&.between?(200, 299)

        admit(SERVED) || OTHER
      end

      def masked_path = self.masked ||= mask("#{script_name&.b}#{path&.b}")

      def mask(path) = Native.mask_path(path).freeze

      def admit(known, name = masked_path, most = MOST)
        known.fetch(name) { known[name] = name if known.size < most }
      end
    end
    private_constant :Route
  end
end
