# frozen_string_literal: true

require "zlib"

# Packs the orders away.
class ArchiveJob
  include Sidekiq::Job

  def perform
    rows = Order.pluck(:cents).map { |cents| cents.to_s(2) }
    text = Array.new(4) { rows.shuffle.join }.join
    archive = Zlib.gzip(text, level: Zlib::BEST_COMPRESSION)
    File.binwrite(File.join(Shop::DATA, "archive.gz"), archive)
  end
end
