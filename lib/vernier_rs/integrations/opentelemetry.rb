# frozen_string_literal: true

require_relative "../runtime/span_link"

module VernierRs
  # Prepended to OpenTelemetry::Context, which every span passes through as it becomes current. A
  # span processor wouldn't do: it isn't told which fiber works for a span, or until when.
  module OpenTelemetryContext
    # Grafana offers a profile for each span that has this attribute.
    ATTRIBUTE = "pyroscope.profile.id"

    def attach(context)
      token = super
      OpenTelemetryContext.enter(context, token)
      token
    end

    def detach(token)
      SpanLink.leave(token)
      super
    end

    class << self
      # Only a fiber's outermost span of each trace is linked, so its profile has all its children.
      def enter(context, token)
        span = ::OpenTelemetry::Trace.current_span(context)
        ids = span.context
        outer = SpanLink.current
        return if outer&.trace == ids.trace_id || ids.remote? || !ids.valid?

        link(span, token, outer)
      rescue StandardError => e
        ::OpenTelemetry.handle_error(exception: e, message: "vernier_rs couldn't link a span")
      end

      private

      # A span that isn't recorded is in no tracer, so nobody can ask for its samples.
      def link(span, token, outer)
        ids = span.context
        kind = span.kind if span.respond_to?(:kind)
        SpanLink.enter(ids.trace_id, (ids.span_id if span.recording?), kind, token)
        span.set_attribute(ATTRIBUTE, ids.hex_span_id) if span.recording?
        request = Request.current
        request.trace_id = ids.hex_trace_id if request && traces?(request, kind, outer)
      end

      # Whether a span that began inside a request is that request's own. A call to a database has a
      # trace to itself if nothing around it has one, and so may a job that is performed inline.
      def traces?(request, kind, outer)
        return false if (kind in :client | :producer) || !request.thread.equal?(Thread.current)

        request.trace_id.nil? || (serves?(kind) && !serves?(outer&.kind))
      end

      def serves?(kind) = (kind in :server | :consumer)
    end

    ::OpenTelemetry::Context.singleton_class.prepend(self)
  end
  private_constant :OpenTelemetryContext
end
