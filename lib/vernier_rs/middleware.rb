# frozen_string_literal: true

require_relative "../vernier_rs"
require_relative "middleware/answer"
require_relative "middleware/exchange"
require_relative "middleware/flight_recorder"
require_relative "middleware/gate"
require_relative "middleware/parameters"

module VernierRs
  # Rack middleware. A request with +vernier+ in its query string is answered with its own profile,
  # and every request gets labels for whatever other profile is running.
  class Middleware
    MOST_AT_ONCE = 4
    private_constant :MOST_AT_ONCE

    # +permit+ is called with a Rack::Request. Without it, only a direct local request in
    # development or test is profiled.
    #
    # With +slower_than+ and +output_dir+, the profile of any request that takes over so many
    # seconds is saved. +keep+, +logger+ and a collector's options then apply.
    def initialize(app, permit: nil, **recording)
      @app = app
      @gate = Gate.new(permit)
      @recorder = FlightRecorder.new(**recording) unless recording.compact.empty?
      @exchanges = []
      @lock = Mutex.new
    end

    def call(env)
      parameters = Parameters.of(env["QUERY_STRING"])
      parameters && @gate.admits?(env) ? answer(env, parameters) : pass(env, Route.new(env))
    end

    private

    def pass(env, route)
      route.label { @recorder ? @recorder.watch(route) { @app.call(env) } : @app.call(env) }
    end

    def answer(env, parameters)
      problem = parameters.problem
      return Answer.refusal(env, 400, problem) if problem

      exchange = admit(env, parameters.options)
      unless exchange
        return Answer.refusal(env, 429,
                              "#{MOST_AT_ONCE} requests are being profiled; try again soon")
      end

      serve(env, exchange, parameters.format)
    rescue Error => e
      Answer.refusal(env, 500, e.message)
    end

    # Nil if there is no room.
    def admit(env, options)
      @lock.synchronize do
        @exchanges.select(&:forgotten?).each(&:abandon)
        @exchanges.reject!(&:over?)
        if @exchanges.size < MOST_AT_ONCE
          Exchange.new(env, **options).tap { |exchange| @exchanges << exchange }
        end
      end
    end

    def serve(env, exchange, format)
      exchange.run(@app)
      response = Answer.profile(env, exchange, format)
    ensure
      exchange.close unless response
    end
  end
end
