# frozen_string_literal: true

module VernierRs
  class Middleware
    # Where a router has mounted +app+: the raw +script_name+ that the application got, and the
    # patterns that led there, as a +label+. Both are binary.
    Mount = Data.define(:script_name, :label, :app) do
      def below(env, pattern, app)
        outer = equal?(Mount::NONE) ? prefix(env["ORIGINAL_SCRIPT_NAME"]) : label
        Mount.new(env["SCRIPT_NAME"].to_s.b, outer + pattern.b.chomp("/"), app)
      end

      # The route of a pattern that a router has matched under that script name.
      def route(inner_script_name, pattern)
        return pattern if inner_script_name.nil? || inner_script_name.empty?

        prefix(inner_script_name) + pattern.b
      end

      # A whole path, without its values. The mount's last word says whether a value follows.
      def masked(path)
        return Native.mask_path(path).freeze if label.empty? || !path.start_with?(script_name)

        rest = Native.mask_path(label[%r{[^/]*\z}] + path.delete_prefix(script_name))
        (label + rest[%r{/.*}].to_s.chomp("/")).freeze
      end

      private

      # Rack's +map+ and a proxy leave no pattern, and a client may choose that part of the path.
      def prefix(inner_script_name)
        path = inner_script_name.to_s.b
        return label if path == script_name

        name = masked(path).b
        Mount::PLACES.fetch(name) do
          Mount::PLACES.size < Mount::MOST_PLACES ? Mount::PLACES[name] = name : "/*"
        end
      end
    end

    class Mount
      NONE = new("", "", nil)
      PLACES = {} # rubocop:disable Style/MutableConstant
      MOST_PLACES = 20
    end
    private_constant :Mount
  end
end
