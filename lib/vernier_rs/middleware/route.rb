# frozen_string_literal: true

module VernierRs
  class Middleware
    # A request's path as a label, with ":id" for any part that looks like one, so that there are
    # few distinct labels. It is spelled out only while a profile runs.
    class Route
      ID = %r{(?<=/)(?:\d+|(?=[^/.]*\d)[^/.]{12,})(?=[/.]|\z)}n

      def initialize(env)
        @method = env["REQUEST_METHOD"]
        @script_name = env["SCRIPT_NAME"]
        @path = env["PATH_INFO"]
      end

      def label(&) = VernierRs.with_labels(method: @method, route: self, &)

      def request_line = "#{@method} #{path}"

      def path = "#{@script_name&.b}#{@path&.b}".b

      def to_s = @to_s ||= path.gsub(ID, ":id")
    end
    private_constant :Route
  end
end
