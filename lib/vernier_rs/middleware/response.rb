# frozen_string_literal: true

module VernierRs
  class Middleware
    # Responses that suit both Rack 2.2 and 3.
    module Response
      COMMON = { "cache-control" => "no-store", "x-content-type-options" => "nosniff" }.freeze

      # The application's own policy would forbid the page's scripts.
      PAGE = { "content-type" => "text/html; charset=utf-8",
               "content-security-policy" => "default-src 'none'; script-src 'unsafe-inline'; " \
                                            "style-src 'unsafe-inline'; img-src data:" }.freeze

      # A body that finishes the request when it is read.
      LazyBody = Data.define(:request, :format) do
        def each
          yield render unless request.over?
        ensure
          close
        end

        def render
          result = request.finish
          if format == Format::DEFAULT
            result.to_firefox(gzip: true)
          else
            result.public_send("to_#{format.name}")
          end
        end

        def close = request.close
      end

      class << self
        def profile(env, request, format)
          headers = format.name == "html" ? PAGE : download(request.route, format)
          body = LazyBody.new(request, format)
          if request.plain? || head?(env)
            whole(env, 200, headers, body.render)
          else
            [200, headers.merge(COMMON), body]
          end
        end

        def refusal(env, status, reason)
          headers = { "content-type" => "text/plain; charset=utf-8" }
          whole(env, status, headers, "vernier_rs: #{reason}\n")
        end

        private

        def head?(env) = env["REQUEST_METHOD"] == "HEAD"

        def download(route, format)
          path = route.b.gsub(/[^\w-]+/n, "_")[0, 100]
          time = Time.now.strftime("%Y-%m-%d-%H-%M-%S")
          name = "#{path}_#{time}.vernier#{format.extensions.first}"
          { "content-type" => "application/octet-stream",
            "content-disposition" => %(attachment; filename="#{name}") }
        end

        def whole(env, status, headers, body)
          length = body.bytesize.to_s
          [status, headers.merge(COMMON, "content-length" => length), head?(env) ? [] : [body]]
        end
      end
    end
    private_constant :Response
  end
end
