# frozen_string_literal: true

# Links OpenTelemetry's spans and the samples that are taken during them. Require this before or
# after the SDK is configured.

require "opentelemetry"
require_relative "../vernier_rs"
require_relative "integrations/opentelemetry"
