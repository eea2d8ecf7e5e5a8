# frozen_string_literal: true

module VernierRs
  class Middleware
    # A request's route as a label, of which there are only so many. It is the framework's pattern,
    # or else the path, with ":id" for any part that may be a value. The raw path never leaves it.
    #
    # It is spelled out only while a profile runs. A dump reads its variables, in the extension.
    class Route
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

      attr_reader :verb

      def initialize(env)
        @env = env
        method = env["REQUEST_METHOD"]
        @verb = VERBS[method] || (method && "OTHER")
        # Such a router may take any word of the path for a value.
        @awaits_pattern = env.key?("action_dispatch.routes") || defined?(::Sinatra)
        @script_name = env["SCRIPT_NAME"]
        @path = env["PATH_INFO"]
        @to_s = @shape = @is_pattern = nil
      end

      def to_s = @to_s ||= SERVED[shape] || (@awaits_pattern ? UNROUTED : admit(SEEN) || OTHER)

      def use_pattern(script_name, pattern)
        @is_pattern = true
        @to_s = pattern.delete_suffix("(.:format)")
        return if script_name.nil? || script_name.empty?

        @to_s = "#{admit(MOUNTS, shape_of(script_name), MOST_MOUNTS) || "/*"}#{@to_s.b}"
      end

      # Call once the application has answered. Returns whether the label changed.
      def settle(status)
        return false if @is_pattern

        before = @to_s
        pattern = @env["action_dispatch.route_uri_pattern"] || @env["sinatra.route"]&.[](/ (.*)/, 1)
        if pattern
          use_pattern(@script_name, pattern)
          admit(SERVED) if @to_s == @path
        else
          @to_s = SERVED[shape] || without_pattern(status)
        end
        @to_s != before
      end

      # Threads that the request started may keep the route alive.
      def release = @env = nil

      private

      # A middleware may refuse or redirect a request that would have had a pattern.
      def without_pattern(status)
        return NOT_FOUND if status == 404
        return UNROUTED if @awaits_pattern && !status&.between?(200, 299)

        admit(SERVED) || OTHER
      end

      def shape = @shape ||= shape_of("#{@script_name&.b}#{@path&.b}")

      def shape_of(path) = Native.mask_path(path).freeze

      def admit(known, name = shape, most = MOST)
        known.fetch(name) { known[name] = name if known.size < most }
      end
    end
    private_constant :Route
  end
end
