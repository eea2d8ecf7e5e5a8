# frozen_string_literal: true

# Profiles the whole program: `ruby -r vernier_rs/autorun script.rb`. The VERNIER_* variables give
# the options.
#
# `vernier-rs run` has every Ruby that its command starts load this file, so it must parse in old
# Rubies too.
begin
  require_relative "autorun/control"
rescue ScriptError => e
  raise unless ENV.key?("VERNIER_RS_SPOOL")

  warn "vernier_rs: process #{Process.pid} isn't profiled: #{e.message.lines.first}"
else
  VernierRs.const_get(:Autorun).install
end
