# frozen_string_literal: true

require_relative "../vernier_rs"

# Or the first of its parts would autoload this file again.
class VernierRs::Middleware; end # rubocop:disable Lint/EmptyClass, Style/ClassAndModuleChildren

require_relative "middleware/exchange"
require_relative "middleware/response"
require_relative "middleware/profiled_request"
require_relative "middleware/flight_recorder"
require_relative "middleware/gate"
require_relative "middleware/parameters"

module VernierRs
  # Rack middleware. A request with +vernier+ in its query string is answered with its own profile,
  # and every request gets labels and a record in whatever other profile is running.
  class Middleware
    MAX_AT_ONCE = 4
    private_constant :MAX_AT_ONCE

    # +permit+ is called with a Rack::Request. Without it, only a direct local request in
    # development or test is profiled.
    #
    # With +slower_than+ and +output_dir+, the profile of any request that takes over so many
    # seconds is saved. +keep+, +logger+ and a collector's options then apply.
    def initialize(app, permit: nil, **recording)
      @app = app
      @gate = Gate.new(permit)
      @recorder = FlightRecorder.new(**recording) unless recording.compact.empty?
      @profiled = []
      @lock = Mutex.new
      Routers.install
      Integrations::Puma.install
    end

    def call(env)
      parameters = Parameters.of(env["QUERY_STRING"])
      parameters && @gate.admits?(env) ? profile(env, parameters) : pass(env)
    end

    private

    # A stack may have this middleware twice.
    def pass(env)
      outer = Exchange.in_progress
      is_known = outer&.env&.equal?(env)
      exchange = is_known ? outer : Exchange.new(env)
      @recorder&.watch(exchange)
      is_known ? @app.call(env) : exchange.call(@app)
    end

    def profile(env, parameters)
      problem = parameters.problem
      return Response.refusal(env, 400, problem) if problem

      request = admit(env, parameters.options)
      unless request
        reason = "#{MAX_AT_ONCE} requests are being profiled; try again soon"
        return Response.refusal(env, 429, reason)
      end

      serve(env, request, parameters.format)
    rescue Error => e
      Response.refusal(env, 500, e.message)
    end

    # Nil if there is no room.
    def admit(env, options)
      @lock.synchronize do
        @profiled.select(&:forgotten?).each(&:abandon)
        @profiled.reject!(&:over?)
        slot = ([*1..MAX_AT_ONCE] - @profiled.map(&:slot)).first
        ProfiledRequest.new(env, slot, **options).tap { |request| @profiled << request } if slot
      end
    end

    def serve(env, request, format)
      request.run(@app)
      response = Response.profile(env, request, format)
    ensure
      request.close unless response
    end
  end
end
