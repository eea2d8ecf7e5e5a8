# frozen_string_literal: true

module VernierRs
  # Finds the id of the distributed trace that a request is a part of.
  module TraceId
    # W3C Trace Context: a version, a trace's id, a parent's id and flags. An id of zeros is
    # invalid, and only a later version may have more fields.
    TRACEPARENT = /\A(?!ff|00-.{52}-)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}
                   -(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-|\z)/x

    class << self
      # For a request that is starting. The program's tracer knows better than the client does.
      def of(request)
        current || in_header(request.env&.[]("HTTP_TRACEPARENT")) || request.parent&.trace_id
      end

      # The trace of OpenTelemetry's current span, if the program uses OpenTelemetry.
      def current
        return unless defined?(::OpenTelemetry::Trace) && Ractor.main == Ractor.current

        context = ::OpenTelemetry::Trace.current_span.context
        context.hex_trace_id if context.valid?
      rescue StandardError
        nil
      end

      private

      def in_header(text)
        text[3, 32] if text.is_a?(String) && text.ascii_only? && TRACEPARENT.match?(text)
      end
    end
  end
  private_constant :TraceId
end
