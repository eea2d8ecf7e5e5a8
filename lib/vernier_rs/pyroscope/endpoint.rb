# frozen_string_literal: true

require_relative "../runtime/patience"
require_relative "../version"
require_relative "post"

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
      # A server answers only when it has stored a segment, which it does twice a second. A stop
      # hasn't the time for two of those, so a period's time and its memory go out together.
      AT_ONCE = 2
      # Seconds before each retry, at most. A server's Retry-After may stretch one to LONGEST_WAIT.
      BACKOFF = [0.5, 1, 2].freeze
      LONGEST_WAIT = 10
      # A server that takes this many seconds over a request counts as hung, until it next answers.
      HANG = 1
      # How long a short-lived fork listens for a refusal of what it has sent, in seconds.
      LAST_WORD = 0.02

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
        # A forked child inherits what its parent has learnt of the server.
        @hangs = false
        @connects_in = 0
      end

      def post(bodies)
        patience = Patience.current
        bodies.each_slice(AT_ONCE) do |some|
          raise Error, "#{self} hangs, so a fork doesn't wait for it" if @hangs && patience.short?

          deliver(some, patience)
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

      # False if there is no time for a retry. Jitter keeps a fleet out of step, and the program's
      # own random numbers must stay as they were.
      def paused?(backoff, failure, patience)
        pause = [backoff * Random.new.rand(0.5..1.0), failure.wait.to_i.clamp(0, LONGEST_WAIT)].max
        ends = Clock.seconds + pause
        patience.allows?(pause) && patience.wait { |step| sleep(step) && Clock.seconds >= ends }
      end

      def deliver(bodies, patience)
        [*BACKOFF, nil].each do |backoff|
          bodies, failures = attempt(bodies, patience).select(&:last).transpose
          break unless failures

          failure = failures.find { !_1.transient } || failures.first
          next if failure.transient && backoff && paused?(backoff, failure, patience)

          raise Error, hidden(failure.reason), cause: nil
        end
      end

      # Sends each body as soon as the last one has gone out, and pairs it with its failure, or nil.
      def attempt((body, *rest), patience)
        post = start_post(body)
        patience.wait(usual: @connects_in) { over?(post, _1, patience) || post.sent? } if rest.any?
        later = attempt(rest, patience) if rest.any? && post.sent?
        failure = await(post, patience)
        [[body, failure], *(later || rest.product([failure]))]
      ensure
        post&.cancel
      end

      # Nil if the push went well, as far as the caller has time to learn.
      def await(post, patience)
        is_in_time = patience.wait(usual: @connects_in) { |step| over?(post, step, patience) }
        outcome = is_in_time ? post.outcome : Error.new("the flusher can't wait any longer")
        @connects_in = post.connected_after || @connects_in
        return failure_of(post, outcome) if outcome.is_a?(Exception)

        @hangs = false
        patience.renew
        outcome
      end

      def over?(post, step, patience)
        @hangs ||= post.seconds > HANG
        post.wait(step) || (post.seconds_since_sent > LAST_WORD && patience.short?)
      end

      # Loading takes a while, which must not count as the server's.
      def start_post(body)
        use_ssl = @url[:scheme] == "https"
        ["net/http", "stringio", *("openssl" if use_ssl)].each { |library| require library }
        port = @url[:port]&.to_i || (use_ssl ? 443 : 80)
        path = "#{@url[:path]&.chomp("/")}#{PUSH}"
        server = [@url[:host].delete("[]"), port]
        Post.new(server, use_ssl, path, HEADERS.merge(@headers), body) { failure_in(_1) }
      end

      # A request that may have arrived isn't sent again, or it would count twice.
      def failure_of(post, error)
        problem = post.connected_after ? "didn't answer" : "can't be reached"
        kind = " (#{error.class})" unless error.is_a?(Error)
        Failure.new("#{self} #{problem}: #{error.message}#{kind}",
                    !post.connected_after && !error.class.name.to_s.start_with?("OpenSSL"))
      end

      # Only the start of a body is read. After a 504, the server may yet store the push.
      def failure_in(response)
        status = response.code.to_i
        return if status.between?(200, 299)

        text = response.enum_for(:read_body).first
        Failure.new("#{self} answered #{status}: #{text&.b}",
                    status == 429 || (status >= 500 && status != 504), response["Retry-After"])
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
