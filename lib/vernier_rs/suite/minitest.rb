# frozen_string_literal: true

require_relative "../suite"

module VernierRs
  module Suite
    # Tells Suite where Minitest's tests and their phases begin.
    module MinitestHooks
      class << self
        def install
          Wrapping.around(::Minitest::Test, :run) do |test, &run|
            Suite.record("minitest", "set-up", -> { describe(test) }, &run)
          end
          { after_setup: "body", before_teardown: "set-up" }.each do |hook, phase|
            Wrapping.around(::Minitest::Test::LifecycleHooks, hook) do |&run|
              Suite.enter(phase)
              run.call
            end
          end
          wrap_lets if defined?(::Minitest::Spec::DSL)
          Suite.prepare if Native.sampling?
        end

        private

        # Minitest evaluates the block that +let+ is given in the test.
        def wrap_lets
          Wrapping.around(::Minitest::Spec::DSL, :let) do |_, _, definition, &run|
            run.call { Suite.in_let { instance_eval(&definition) } }
          end
        end

        # A spec's method has a number, which a new spec above it would change.
        def describe(test)
          file, line = test.class.instance_method(test.name).source_location
          [file, "#{test.class}##{test.name.to_s.sub(/\Atest_\d{4,}_/, "")}", line]
        end
      end
    end
  end
end

VernierRs.const_get(:Suite)::MinitestHooks.install
