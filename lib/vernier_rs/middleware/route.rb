# frozen_string_literal: true

require_relative "mount"
require_relative "routers"

module VernierRs
  class Middleware
    # An Exchange's method and route, as labels from a bounded set. A route is the framework's
    # pattern, or else the path, with ":id" for any part that may be a value. No method here returns
    # the raw path.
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

      def to_s
        self.route ||= SERVED[masked_path] || (awaits_pattern ? unrouted : admit(SEEN) || OTHER)
      end

      # A router has matched +pattern+ against +seen+, which is the environment or a copy.
      def routed(seen, pattern, script_name = seen["SCRIPT_NAME"])
        use_pattern(seen, pattern, script_name)
        relabel
      end

      # A router hands the request on to +app+, which it found by +pattern+.
      def mounted(seen, pattern, app)
        self.mount = mount.below(seen, pattern, app)
        self.has_pattern = self.masked = nil
        read_request_line(seen)
        self.route = SERVED[masked_path] || unrouted
        relabel
      end

      # The endpoint that a router chose has passed, so that router goes on looking.
      def declined(outer_mount)
        return if self[:name]

        self.mount = outer_mount
        self.has_pattern = self.masked = self.action = self.format = nil
        self.route = unrouted
        relabel
      end

      # False for an error page, for a request that the application makes of its own router, and
      # once the application has given a name.
      def may_be_routed_by?(seen)
        return false if self[:name] || seen.key?("action_dispatch.original_path")

        !has_pattern || same_path?(seen["SCRIPT_NAME"], seen["PATH_INFO"])
      end

      private

      def begin_route
        self.mount = Mount::NONE
        self.awaits_pattern = Routers.expected?(env)
        read_request_line(env)
      end

      def read_request_line(seen)
        read_verb(seen)
        self.script_name = seen["SCRIPT_NAME"]
        self.path = seen["PATH_INFO"]
      end

      # Rack::MethodOverride may have changed the method, and Rails does for an error page.
      def read_verb(seen)
        method = seen["action_dispatch.original_request_method"] || seen["REQUEST_METHOD"]
        labels[:method] = self.verb = VERBS[method] || (method && "OTHER")
      end

      def same_path?(other_script_name, other_path)
        return true if script_name == other_script_name && path == other_path

        "#{script_name&.b}#{path&.b}".chomp("/") ==
          "#{other_script_name&.b}#{other_path&.b}".chomp("/")
      end

      def use_pattern(seen, pattern, script_name)
        read_request_line(seen)
        self.has_pattern = true
        self.route = mount.route(script_name, pattern)
      end

      # Call once the application has answered. Returns whether a label changed.
      def settle_route
        return false if has_pattern

        before = [verb, route]
        pattern = Routers.unreported_pattern(env) if may_be_routed_by?(env)
        pattern ? use_pattern(env, pattern, script_name) : settle_without_pattern
        before != [verb, route]
      end

      def settle_without_pattern
        read_verb(env)
        self.route = SERVED[masked_path] || without_pattern
      end

      # A middleware may refuse or redirect a request that would have had a pattern.
      def without_pattern
        return NOT_FOUND if status == 404
        return unrouted if !status&.between?(200, 299) && misses_pattern?

        admit(SERVED) || OTHER
      end

      def misses_pattern? = mount.app ? Routers.known?(mount.app) : awaits_pattern

      def unrouted = mount.label.empty? ? UNROUTED : "#{mount.label}/#{UNROUTED}"

      def nameless? = route.end_with?(OTHER, NOT_FOUND, UNROUTED)

      def masked_path = self.masked ||= mount.masked("#{script_name&.b}#{path&.b}")

      def admit(known)
        known.fetch(masked_path) { |name| known[name] = name if known.size < MOST }
      end
    end
    private_constant :Route
  end
end
