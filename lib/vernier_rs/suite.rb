# frozen_string_literal: true

require_relative "../vernier_rs"
require_relative "rails/helpers"
require_relative "suite/factories"
require_relative "suite/wrapping"

module VernierRs
  # Makes each test a record while a profile runs, and labels its samples with its phase.
  #
  # A record's name is the test's file, its id the test's name, and its action the test's line. The
  # hooks that run once for a group have a record with no id.
  module Suite
    ROOT = "#{Roots.working_directory}/".freeze

    @features = nil

    class << self
      # Runs the block as a record, unless it is inside another. +subject+ gives the file, and for a
      # test its name and line.
      def record(framework, phase, subject)
        return yield unless Native.sampling? && Ractor.current == Labels::MAIN && !current

        prepare
        request = Request.new("(unknown)", { suite: framework, test_phase: phase })
        describe(request, subject)
        request.run do
          yield
        ensure
          # An example without a description gets one from its last matcher.
          describe(request, subject)
          enter(nil)
        end
      end

      # Moves the running test on to a phase.
      def enter(phase)
        labels = current&.labels or return

        labels[:test_phase] = phase
        Labels.set(Fiber[Labels::KEY])
      end

      # Runs a +let+, which any phase or thread may call.
      def in_let(&) = current ? VernierRs.with_labels(test_phase: "let", &) : yield

      # For what the whole suite shares, and whichever test comes first happens to run.
      def without_counting_queries
        test = current
        before = test&.queries
        yield
      ensure
        test&.queries = before
      end

      # Hooks into the libraries that are loaded by now.
      def prepare
        return if @features == $LOADED_FEATURES.size

        @features = $LOADED_FEATURES.size
        Factories.install
        Helpers.count_queries if defined?(::ActiveRecord::Base)
      end

      private

      def current
        request = Request.current
        request = request.parent until request.nil? || request.labels.key?(:suite)
        request
      end

      # The subject's methods are the suite's own, so they may have been redefined or stubbed.
      def describe(request, subject)
        file, request.id, line = subject.call
        request.name = file.delete_prefix(ROOT).delete_prefix("./") if file
        request.action = "#{request.name}:#{line}" if line
      rescue StandardError
        nil
      end
    end
  end
  private_constant :Suite
end
