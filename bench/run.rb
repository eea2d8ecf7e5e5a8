# frozen_string_literal: true

# Prints the benchmark's tables:
#
#   ruby bench/run.rb [truth] [cost] [writing] [heap] [holders] [view] [middleware]
#                     [requests] [rails] [bursts] [flushing] [shop] [endurance]
#                     [diff] [threads] [listening] [page] [folder] [remedies] [production]
#                     [levelling] [malloc] [releases] [suite]
#
# bench/README.md explains the method.

require "etc"
require_relative "support/cost_table"
require_relative "support/diff_table"
require_relative "support/endurance_table"
require_relative "support/flushing_table"
require_relative "support/folder_table"
require_relative "support/heap_table"
require_relative "support/holders_table"
require_relative "support/listening_table"
require_relative "support/middleware_table"
require_relative "support/page_table"
require_relative "support/production_table"
require_relative "support/regressions_table"
require_relative "support/remedies_table"
require_relative "support/requests_table"
require_relative "support/set_ups_table"
require_relative "support/shop_table"
require_relative "support/threads_table"
require_relative "support/truth_table"
require_relative "support/view_table"
require_relative "support/writing_table"

tables = { "truth" => Bench::TruthTable, "cost" => Bench::CostTable,
           "writing" => Bench::WritingTable, "heap" => Bench::HeapTable,
           "holders" => Bench::HoldersTable, "view" => Bench::ViewTable,
           "middleware" => Bench::MiddlewareTable, "flushing" => Bench::FlushingTable,
           "requests" => Bench::RequestsTable, "rails" => Bench::RailsTable,
           "bursts" => Bench::BurstsTable, "diff" => Bench::DiffTable,
           "threads" => Bench::ThreadsTable, "listening" => Bench::ListeningTable,
           "page" => Bench::PageTable, "folder" => Bench::FolderTable,
           "remedies" => Bench::RemediesTable, "production" => Bench::ProductionTable,
           "levelling" => Bench::LevellingTable, "malloc" => Bench::MallocTable,
           "releases" => Bench::ReleasesTable, "suite" => Bench::SuiteTable,
           "shop" => Bench::ShopTable, "endurance" => Bench::EnduranceTable }
unknown = ARGV - tables.keys
if unknown.any?
  abort "unknown table #{unknown.first.inspect}: choose from #{tables.keys.join(", ")}"
end

puts "#{RUBY_DESCRIPTION}, #{Etc.nprocessors} cores"
(ARGV.empty? ? tables.keys : ARGV).each { |name| tables.fetch(name).new.print }
