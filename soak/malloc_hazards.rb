# frozen_string_literal: true

require "zlib"
require_relative "../test/support/leaky"

# C code that allocates, and libraries that come and go. A part of Hazards.
module MallocHazards
  ALL = %i[sample_malloc load_library].freeze

  singleton_class.attr_reader :library

  def self.build_library(folder) = @library = Leaky.build(folder, "-Wl,-z,relro,-z,now")

  private

  # Another hazard runs under the hooks, and other threads' do too.
  def sample_malloc
    result = VernierRs.profile(mode: :malloc, sample_bytes: pick(1, 4096, 1 << 19), gc: false) do
      Zlib::Deflate.new.close
      load_library
      run_one
    end
    raise "a block has no bytes" if result.each_sample.any? { |_, bytes| bytes <= 0 }
  end

  def load_library
    leaky = Leaky.new(MallocHazards.library)
    leaky.call(pick(:churn, :map_and_unmap), 20, pick(4096, 1 << 20), gvl: pick(true, false))
    leaky.call(:keep_in_a_thread, 3, 100)
  ensure
    leaky&.close
  end
end
