# frozen_string_literal: true

require_relative "../check"
require_relative "../runtime/patience"
require_relative "format"

module VernierRs
  # The most bytes that the files of some patterns may have together, whoever wrote them. Several
  # series may share a bound. The extension enforces it after each write, without the GVL.
  class Bound
    DEFAULT_BYTES = 1_000_000_000

    # The option that an error names as the place of the files, if any.
    attr_reader :setting

    # Nil for no bound. +keep_bytes+ is the option, or a Bound to share.
    def self.for(keep_bytes, keep)
      return keep_bytes if keep_bytes.is_a?(self)

      new(keep_bytes) unless keep_bytes.nil? && keep.nil?
    end

    # What the extension needs in place of #pruning, where there is no bound.
    def self.removing_only(expired) = [[], 0, false, expired]

    def initialize(bytes, setting: nil)
      @bytes = bytes.nil? ? DEFAULT_BYTES : Check.bytes(:keep_bytes, bytes)
      @setting = setting
      @patterns = []
      @is_enforced = false
    end

    # +pattern+ is an absolute path.
    def cover(pattern) = @patterns |= [Format.split(pattern.b)]

    # For the extension. The first write lists even a large folder, unless a short-lived fork's exit
    # waits for that write. +expired+ is a file to remove whatever the bound.
    def pruning(expired)
      is_thorough = !@is_enforced && !Patience.current.short?
      @is_enforced = true
      [@patterns, @bytes, is_thorough, expired]
    end
  end
  private_constant :Bound
end
