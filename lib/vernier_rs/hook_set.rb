# frozen_string_literal: true

module VernierRs
  # A collector's hooks. Once the work has run, a hook that fails stops neither the other hooks nor
  # the profile.
  class HookSet
    attr_reader :hooks

    def initialize(classes, collector)
      @hooks = classes.map { |hook| hook.new(collector) }
      @enabled = []
      @failure = nil
      @has_schemas = true
    end

    def enable
      @hooks.drop(@enabled.size).each do |hook|
        hook.enable
        @enabled << hook
      rescue StandardError => e
        raise Error, describe(hook, :enable, e)
      end
    end

    def disable
      attempt(@enabled.pop, :disable) until @enabled.empty?
    end

    # Whether the hooks hold only subscriptions, which work on in a forked child.
    def survive_forks? = @hooks.all? { |hook| hook in Hooks::ActiveSupport | SequelHook }

    # The first failure since the last call, as a message and its exception.
    def take_failure = @failure.tap { @failure = nil }

    def schemas = @has_schemas ? gather(:firefox_marker_schema) : []

    def without_schemas
      @has_schemas = false
      yield
    ensure
      @has_schemas = true
    end

    # The Hashes that the hooks return from an optional method.
    def gather(method)
      @hooks.select { |hook| hook.respond_to?(method) }
            .flat_map { |hook| attempt(hook, method) }
            .grep(Hash)
    end

    private

    def attempt(hook, method)
      hook.public_send(method)
    rescue StandardError, ScriptError, SystemStackError => e
      @failure ||= [describe(hook, method, e), e]
      nil
    end

    def describe(hook, method, error)
      "the hook #{hook.class} failed in #{method}: #{error.message} (#{error.class})"
    end
  end
  private_constant :HookSet
end
