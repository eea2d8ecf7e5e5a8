# frozen_string_literal: true

module VernierRs
  class Middleware
    # A request's route as a label, of which there are only so many. It is the framework's pattern,
    # or else the path, with ":id" for any part that looks like one. It is spelled out only while a
    # profile runs. A dump reads its variables, in the extension.
    class Route
      ID = %r{(?<=/)(?:\d+|(?=[^/.]*\d)[^/.]{12,})(?=[/.]|\z)}n
      VERBS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY PROPFIND]
              .to_h { [_1, _1] }.freeze
      OTHER = "(other)"
      NOT_FOUND = "(not found)"

      # The paths that may label a request that has yet to be answered, and those that the
      # application is known to serve. A scanner can use up only the first.
      SEEN = {} # rubocop:disable Style/MutableConstant
      SERVED = {} # rubocop:disable Style/MutableConstant
      MOST = 200

      # Where applications are mounted, which may be a part of the path that any client chooses.
      MOUNTS = {} # rubocop:disable Style/MutableConstant
      MOST_MOUNTS = 20

      def initialize(env)
        @method = env["REQUEST_METHOD"]
        @script_name = env["SCRIPT_NAME"]
        @path = env["PATH_INFO"]
        @to_s = @shape = @is_pattern = nil
      end

      def verb = VERBS[@method] || (@method && "OTHER")

      def request_line = "#{@method} #{path}"

      def to_s = @to_s ||= SERVED[shape] || admit(SEEN) || OTHER

      def use_pattern(script_name, pattern)
        @is_pattern = true
        @to_s = pattern.delete_suffix("(.:format)")
        return if script_name.nil? || script_name.empty?

        @to_s = "#{admit(MOUNTS, shape_of(script_name.b), MOST_MOUNTS) || "/*"}#{@to_s.b}"
      end

      # Call once the application has answered. Returns whether the label changed.
      def settle(env, status)
        return false if @is_pattern

        before = @to_s
        pattern = env["action_dispatch.route_uri_pattern"] || env["sinatra.route"]&.[](/ (.*)/, 1)
        if pattern
          use_pattern(@script_name, pattern)
        else
          @to_s = status == 404 ? SERVED.fetch(shape, NOT_FOUND) : admit(SERVED) || OTHER
        end
        @to_s != before
      end

      private

      def path = "#{@script_name&.b}#{@path&.b}".b

      def shape = @shape ||= shape_of(path)

      def shape_of(bytes) = bytes.byteslice(0, 256).gsub(ID, ":id").freeze

      def admit(known, name = shape, most = MOST)
        known.fetch(name) { known[name] = name if known.size < most }
      end
    end
    private_constant :Route
  end
end
