# frozen_string_literal: true

module VernierRs
  class Middleware
    # The format of a request whose framework names none. A client chooses the path, so only the
    # words here can come of it.
    module ContentFormat
      EXTENSIONS = %w[atom csv html ics json pdf rss xlsx xml zip].to_h { [".#{_1}", _1] }.freeze

      # A route's usual type isn't here: its redirects and its 304s have none, and would be apart.
      DOWNLOADS = {
        "application/pdf" => "pdf", "application/zip" => "zip", "text/calendar" => "ics",
        "text/csv" => "csv",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" => "xlsx"
      }.freeze

      def self.of_path(path)
        EXTENSIONS[path.b[/\.[a-z]{3,4}\z/]] if path&.include?(".")
      end

      # Rack 2 lets a header have capitals.
      def self.of_headers(headers)
        type = headers["content-type"] || headers["Content-Type"] if headers.is_a?(Hash)
        DOWNLOADS[type.b[/\A[^; ]*/]] if type.is_a?(String)
      end
    end
    private_constant :ContentFormat
  end
end
