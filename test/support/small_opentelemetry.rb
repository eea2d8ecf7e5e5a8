# frozen_string_literal: true

# The part of OpenTelemetry's API that the tests use, for where its SDK isn't installed.
module OpenTelemetry
  def self.tracer_provider = Trace

  def self.handle_error(exception:, **) = raise(exception)

  # A context is just its span.
  class Context
    class << self
      def current = stack.last

      def attach(context) = stack.push(context).size

      def detach(token) = token == stack.size.tap { stack.pop }

      def with_current(context)
        token = attach(context)
        yield context
      ensure
        detach(token)
      end

      private

      def stack = Thread.current[:contexts] ||= []
    end
  end

  # The API, the provider and the tracer at once.
  module Trace
    SpanContext = Struct.new(:trace_id, :span_id, :remote) do
      def hex_trace_id = trace_id.unpack1("H*")

      def hex_span_id = span_id.unpack1("H*")

      def valid? = !trace_id.nil?

      def remote? = remote
    end

    Span = Struct.new(:context, :kind, :attributes) do
      def recording? = !attributes.nil?

      def set_attribute(name, value) = attributes[name] = value
    end

    class << self
      def tracer(_name) = self

      def current_span(context = nil) = context || Context.current || Span.new(SpanContext.new)

      def context_with_span(span) = span

      def non_recording_span(context) = Span.new(context)

      def with_span(span, &) = Context.with_current(span, &)

      def start_root_span(_name, kind: :internal) = new_span(nil, kind)

      def in_span(_name, kind: :internal, &)
        with_span(new_span(current_span.context.trace_id, kind), &)
      end

      private

      def new_span(trace_id, kind)
        Span.new(SpanContext.new(trace_id || Random.bytes(16), Random.bytes(8)), kind, {})
      end
    end
  end
end
