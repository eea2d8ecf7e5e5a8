# frozen_string_literal: true

require_relative "../version"

module VernierRs
  class Pyroscope
    # The server's address and credentials. No message of its own shows the credentials.
    #
    # Net::HTTP is loaded at the first push. Any earlier, it could activate a gem before Bundler has
    # chosen one.
    class Endpoint
      URL = %r{\A(?<scheme>https?)://(?:(?<login>[^/?#\s]*)@)?
               (?<host>[\w.-]+|\[[\h:.]+\])(?::(?<port>\d{1,5}))?
               (?<path>/[!-~&&[^?#@]]*)?\z}xn
      PUSH = "/push.v1.PusherService/Push"
      HEADERS = { "Content-Type" => "application/proto", "Connect-Protocol-Version" => "1",
                  "User-Agent" => "vernier_rs/#{VERSION}", "Accept-Encoding" => "identity" }.freeze
      TIMEOUTS = { open_timeout: 5, write_timeout: 10, read_timeout: 10 }.freeze
      # Seconds before each retry, at most. A server's Retry-After may stretch one to LONGEST_WAIT.
      BACKOFF = [0.5, 1, 2].freeze
      LONGEST_WAIT = 10

      Failure = Struct.new(:reason, :transient, :wait)

      def initialize(url, headers)
        @url = URL.match(url.to_s.b)
        unless @url
          raise OptionError.new(:url, "like https://host or http://user:password@host:4040/path")
        end

        login = credentials
        @headers =
          login.empty? ? {} : { "Authorization" => "Basic #{[login.join(":")].pack("m0")}" }
        @headers.merge!(checked(headers))
        @secrets = [*login, *@headers.values.flat_map(&:split)].map(&:b)
      end

      def post(body)
        require "net/http"
        [*BACKOFF, nil].each do |pause|
          failure = attempt(body) or break
          unless failure.transient && pause && !Supervisor.child_exiting?
            raise Error, hidden(failure.reason), cause: nil
          end

          # Jitter keeps a fleet out of step. The program's own random numbers must stay as they
          # were.
          sleep [pause * Random.new.rand(0.5..1.0), failure.wait.to_i.clamp(0, LONGEST_WAIT)].max
        end
      end

      def to_s = "#{@url[:scheme]}://#{@url[:host]}#{@url[:port]&.then { ":#{_1}" }}"
      alias inspect to_s

      private

      # The user and the password, or nothing.
      def credentials
        parts = @url[:login] ? @url[:login].partition(":").values_at(0, 2) : []
        parts.map { |part| part.gsub(/%\h\h/n) { |escape| escape[1, 2].hex.chr } }
      end

      def checked(headers)
        pairs = Hash.try_convert(headers)&.to_h { |name, value| [name.to_s, value.to_s] }
        is_valid = pairs&.all? do |name, value|
          name.b.match?(/\A[\w-]+\z/n) && value.b.match?(/\A[ -~]*\z/n)
        end
        return pairs if is_valid

        raise OptionError.new(:headers, "a Hash of header names and printable ASCII values")
      end

      # Nil if it went well. A request that may have arrived isn't sent again, or it would count
      # twice.
      def attempt(body)
        is_sent = false
        connect do |http|
          is_sent = true
          path = "#{@url[:path]&.chomp("/")}#{PUSH}"
          request = Net::HTTP::Post.new(path, { **HEADERS, **@headers })
          http.request(request, body) { |response| return failure_in(response) }
        end
      rescue StandardError => e
        problem = is_sent ? "didn't answer" : "can't be reached"
        Failure.new("#{self} #{problem}: #{e.message} (#{e.class})",
                    !is_sent && !e.class.name.to_s.start_with?("OpenSSL"))
      end

      def connect(&)
        use_ssl = @url[:scheme] == "https"
        port = @url[:port]&.to_i || (use_ssl ? 443 : 80)
        Net::HTTP.start(@url[:host].delete("[]"), port, use_ssl:, **TIMEOUTS, &)
      end

      # Only the start of a body is read.
      def failure_in(response)
        status = response.code.to_i
        return if status.between?(200, 299)

        text = response.enum_for(:read_body).first
        Failure.new("#{self} answered #{status}: #{text&.b}",
                    status == 429 || status >= 500, response["Retry-After"])
      end

      # A server or a proxy may quote the request.
      def hidden(text)
        secrets = @secrets.select { |secret| secret.size > 3 }.sort_by { |secret| -secret.size }
        text = secrets.reduce(text.b) { |rest, secret| rest.gsub(secret, "[hidden]") }
        Native.printable(text[0, 400].strip)
      end
    end
    private_constant :Endpoint
  end
end
