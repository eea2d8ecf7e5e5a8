# frozen_string_literal: true

require_relative "../support/real_tools"

tools = Bench::RealTools

Bench::Remedy.healthy("RuboCop, one file") { tools.rubocop(_1, "app/models/token.rb") }
Bench::Remedy.healthy("RuboCop, a folder") { tools.rubocop(_1, "lib/redmine/views") }
Bench::Remedy.healthy("RSpec, a short run") { tools.rspec(_1) }
Bench::Remedy.healthy("Asciidoctor") { tools.asciidoctor(_1, 40) }
