# frozen_string_literal: true

require_relative "../suite"

module VernierRs
  module Suite
    # Tells Suite where RSpec's examples, hooks and +let+s begin.
    module RSpecHooks
      CORE = ::RSpec::Core
      OWN_FRAMES = %r{/lib/vernier_rs(?:/|\.rb)}

      class << self
        def install
          wrap_examples
          wrap_groups
          wrap_lets
          ::RSpec.configuration.backtrace_exclusion_patterns << OWN_FRAMES
          Suite.prepare if Native.sampling?
        end

        private

        def wrap_examples
          Wrapping.around(CORE::Example, :run) do |example, &run|
            Suite.record("rspec", "set-up", -> { describe(example) }, &run)
          end
          Wrapping.around(CORE::Example, :run_before_example) do |&run|
            run.call.tap { Suite.enter("body") }
          end
          Wrapping.around(CORE::Example, :run_after_example) do |&run|
            Suite.enter("set-up")
            run.call
          end
        end

        def wrap_groups
          %i[run_before_context_hooks run_after_context_hooks].each do |name|
            Wrapping.around(CORE::ExampleGroup.singleton_class, name) do |group, &run|
              Suite.record("rspec", "context", -> { group.metadata[:rerun_file_path] }, &run)
            end
          end
          Wrapping.around(CORE::Configuration, :run_suite_hooks) do |&run|
            Suite.record("rspec", "context", -> { "(the suite's hooks)" }, &run)
          end
        end

        def wrap_lets
          %i[ThreadsafeMemoized NonThreadSafeMemoized].each do |name|
            memos = CORE::MemoizedHelpers.const_get(name)
            Wrapping.around(memos, :fetch_or_store) do |_, _, compute, &run|
              run.call { Suite.in_let(&compute) }
            end
          end
        end

        # A shared example is known by the line that includes it.
        def describe(example)
          line = example.location_rerun_argument&.[](/\d+\z/) || example.metadata[:line_number]
          [example.metadata[:rerun_file_path], example.full_description, line]
        end
      end
    end
  end
end

VernierRs.const_get(:Suite)::RSpecHooks.install
