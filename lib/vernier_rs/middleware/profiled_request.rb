# frozen_string_literal: true

require_relative "body"
require_relative "sink"

module VernierRs
  class Middleware
    # One request, run to the end of its body under a profile.
    #
    # Rack 3 lets a middleware read a body only while the server reads the middleware's own. So the
    # profile is paused when the application returns, and #finish does the rest.
    class ProfiledRequest
      # This label tells the request's samples from those of others on the same thread.
      LABEL = "profiled"

      # Makes the Active Support hook, as a hook class would, for this request's events alone.
      OwnEvents = Struct.new(:request) do
        def new(collector)
          Hooks::ActiveSupport.new(collector) { Request.current&.inside?(request) }
        end
      end

      attr_reader :slot

      def initialize(env, slot, **options)
        @env = env
        @slot = slot
        Exchange.in_progress
        @exchange = Exchange.new(env).tap { _1.label(LABEL, slot) }
        @exchange.around_guest = method(:follow)
        hooks = defined?(::ActiveSupport) ? [OwnEvents.new(@exchange)] : []
        @collector = Collector.new(:wall, hooks:, **options)
        @has_all_threads = options[:threads] == "all"
        @facts = {}
        @threads = [Thread.current]
        @body = @paused_at = @is_over = nil
      end

      def run(app)
        @exchange.within { @exchange.start }
        @collector.start
        as_owner { @facts[:status], _headers, @body = app.call(@env) }
        @exchange.status = @facts[:status]
        @exchange.within { @exchange.settle }
        @collector.pause
        @paused_at = @collector.current_time
      end

      def route = @exchange.to_s

      def plain? = Body.plain?(@body)

      # Returns the Result, with the status or the exception in its metadata.
      def finish
        plain? || @env["REQUEST_METHOD"] == "HEAD" ? as_owner { close_body } : read_body
        result = own_part(stop)
        result.meta[:user_metadata].merge!({ request: @exchange.name }, @facts, hint(result))
        result
      end

      def close
        close_body
      ensure
        abandon
      end

      def abandon
        @is_over = true
        @collector.stop unless @collector.state in :new | :stopped
      rescue Error
        nil
      ensure
        @exchange.finish
      end

      def over? = @is_over

      # An exception further out can leave a response that nobody reads or closes.
      def forgotten?
        !@paused_at.nil? && @collector.current_time - @paused_at > Sink::TIMEOUT * 1e9
      end

      private

      def read_body
        @paused_at = nil
        follow { @collector.resume }
        as_owner do
          @facts[:body] = "cut off after #{Sink::TIMEOUT} s" unless Sink.drain(@body)
        ensure
          close_body
        end
      end

      def follow
        @threads << Thread.current unless @threads.include?(Thread.current)
        Native.include_thread(@collector, Thread.current)
        yield
      end

      # A shared pool's thread that the request happened to start has its labels, and may serve
      # others. So another thread's markers are kept only if that thread has ended.
      def own_part(result)
        Native.without_others(
          result, { label: [LABEL, @slot.to_s], keeps_all_samples: @has_all_threads,
                    guests: @threads.drop(1).map(&:object_id),
                    strangers: (Threads.all - @threads).map(&:object_id) }
        )
      end

      def hint(result)
        hidden = hidden_from(result, result.elapsed_seconds / 10) unless @has_all_threads
        hidden ? { hint: "add vernier_threads=all to see #{hidden}" } : {}
      end

      def hidden_from(result, notable)
        return "who held the GVL" if result.time_breakdown[:gvl_wait] > notable

        queued = result.waits.sum { |wait| wait[:kind] == :queue ? wait[:seconds] : 0 }
        "the work on another thread that it waited for" if queued > notable && result.threads.one?
      end

      def close_body
        body = @body
        @body = nil
        body.close if body.respond_to?(:close)
      end

      def stop
        @collector.stop
      rescue Error => e
        e.result || raise
      ensure
        @is_over = true
        @exchange.finish
      end

      # An exception's message may quote the request.
      def as_owner(&)
        @exchange.within(&)
      rescue StandardError, ScriptError, SystemStackError => e
        @facts[:exception] = e.class.name
        message = ["vernier_rs: the request raised #{e.class}", *e.backtrace].join("\n\tfrom ")
        (@env["rack.errors"] || $stderr).puts(message)
      end
    end
    private_constant :ProfiledRequest
  end
end
