# frozen_string_literal: true

require "rbconfig"
require_relative "../../test/support/work"

module Bench
  # One run of a Remedy's program, in a process of its own. It is profiled, or timed as it is, or
  # timed with the remedy.
  class Trial
    # The checkout that records. This one reads the profile.
    RECORDER = ENV.fetch("RECORDER", File.expand_path("../..", __dir__))

    # The finding whose remedy the program is to apply, with Symbols for keys, or nil.
    attr_reader :remedy
    # The file to write the profile to, or nil in a run that is only timed.
    attr_reader :profile
    # Seconds, or bytes. A program may set its own figure after #measure.
    attr_accessor :cost

    def initialize(profile: nil, remedy: nil)
      @profile = profile
      @remedy = remedy
    end

    # Profiles the block, with the options of VernierRs.profile, or times it.
    def measure(**options, &)
      self.cost = Work.timed { profile ? VernierRs.profile(out: profile, **options, &) : yield }
    end

    # The same for a finding that claims time on a CPU, which a busy machine disturbs less.
    def measure_cpu(**options, &)
      self.cost = Work.cpu_timed { measure(**options, &) }
    end

    # As #measure, for a command, with the flags of `vernier-rs run`. Its output and status are
    # ignored.
    def command(*command, flags: [], **options)
      run = [RbConfig.ruby, "#{RECORDER}/exe/vernier-rs", "run", "--quiet", "-o", profile, *flags]
      command = [*run, "--", *command] if profile
      self.cost = Work.timed { system(*command, out: File::NULL, **options) }
    end
  end
end
