# frozen_string_literal: true

require "zlib"

# An order's news for its customer's phone. Each has a stream, so that later news compresses well.
module TrackingFeed
  STREAMS = Concurrent::Map.new

  def self.push(order_id, news)
    stream = STREAMS.compute_if_absent(order_id) { Zlib::Deflate.new }
    stream.deflate(news, Zlib::SYNC_FLUSH)
  end
end
