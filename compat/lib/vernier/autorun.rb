# frozen_string_literal: true

require_relative "../vernier"
require "vernier_rs/autorun"

Vernier::Autorun = VernierRs.const_get(:Autorun)
