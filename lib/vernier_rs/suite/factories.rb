# frozen_string_literal: true

require_relative "../runtime/running"
require_relative "wrapping"

module VernierRs
  module Suite
    # Leaves a marker for each factory or fixture that a test asks for. The marker counts the calls
    # that were made inside it with the same strategy.
    module Factories
      MARKER = "factory"
      # The fiber-local variable that has, by strategy, the tally of the outermost call.
      OPEN = :vernier_rs_factories

      # +nested+ has a count and nanoseconds for each name. +inside+ is the time of all of them.
      Tally = Struct.new(:nested, :inside, :depth)

      @installed = {}

      class << self
        def install
          once(:factory_bot) { wrap_factory_bot } if defined?(::FactoryBot::FactoryRunner)
          once(:fixtures) { wrap_fixtures } if uses_fixtures?
        end

        def track(name, strategy, &)
          return yield unless Native.sampling? && Ractor.current == Labels::MAIN

          open = Thread.current[OPEN] ||= {}
          open[strategy] ? nested(open[strategy], name, &) : outermost(open, name, strategy, &)
        end

        private

        def once(key)
          return if @installed[key]

          @installed[key] = true
          yield
        end

        def uses_fixtures?
          defined?(::ActiveRecord::TestFixtures) && !::ActiveRecord.autoload?(:TestFixtures)
        end

        def wrap_factory_bot
          Wrapping.around(::FactoryBot::FactoryRunner, :run) do |runner, (strategy), &run|
            strategy ||= runner.instance_variable_get(:@strategy)
            track(runner.instance_variable_get(:@name).to_s, name_of(strategy), &run)
          end
        end

        # A strategy is a Symbol, or a class such as FactoryBot::Strategy::Create.
        def name_of(strategy) = strategy.to_s[/\w*\z/].downcase

        def wrap_fixtures
          Wrapping.around(::ActiveRecord::FixtureSet.singleton_class, :create_fixtures) do |&run|
            Suite.without_counting_queries { track("fixtures", "load", &run) }
          end
          Wrapping.around(::ActiveRecord::Fixture, :find) do |fixture, &run|
            track(fixture.model_class.to_s, "fixture", &run)
          end
        end

        def outermost(open, name, strategy)
          start = Clock.nanoseconds
          begin
            open[strategy] = tally = Tally.new({}, 0, 0)
            yield
          ensure
            open.delete(strategy)
            mark(start, { name:, strategy:, nested: tally.nested, inside: tally.inside }) if tally
          end
        end

        def nested(tally, name)
          start = Clock.nanoseconds
          tally.depth += 1
          yield
        ensure
          took = Clock.nanoseconds - start
          tally.inside += took if (tally.depth -= 1).zero?
          count, time = tally.nested[name]
          tally.nested[name] = [count.to_i + 1, time.to_i + took]
        end

        # The test must not see an error.
        def mark(start, data)
          finish = Clock.nanoseconds
          Running.of_time.each do |collector|
            cause = { stack: collector.stack_table.current_stack } if data[:nested].any?
            collector.add_marker(name: MARKER, start:, finish:,
                                 data: { type: MARKER, **data, cause: }.compact)
          end
        rescue StandardError => e
          Options.warn_once("a factory got no marker: #{e.class}")
        end
      end
    end
  end
end
