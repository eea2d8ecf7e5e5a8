# frozen_string_literal: true

require_relative "../options"

module VernierRs
  module Autorun
    # The VERNIER_* variables. A bad one raises an OptionError, whose option is the variable's name
    # in lower case and without the prefix.
    class Settings
      TRUTHS = { "1" => true, "true" => true, "yes" => true, "on" => true,
                 "0" => false, "false" => false, "no" => false, "off" => false }.freeze

      # Ruby keeps these, or can't catch them, or sends them all the time. SIGPROF is the profiler's
      # own.
      RESERVED_SIGNALS = %w[EXIT KILL STOP SEGV BUS ILL FPE VTALRM PROF CHLD CLD].freeze

      # How to read each option's text, unless it is a plain number.
      READERS = {
        interval: Units.method(:microseconds), window: Units.method(:seconds),
        sample_bytes: Units.method(:bytes), release: Release.method(:clean),
        **%i[mode sampling threads format].to_h { [_1, Check.method(:word)] }
      }.freeze

      attr_reader :options, :signal, :pyroscope, :keep_bytes

      # Nil unless the profile is flushed.
      attr_reader :flush_interval

      def self.variable(option) = "VERNIER_#{option.upcase}"

      def initialize(env)
        @env = env
        @options = (Options::NAMES - [:out]).to_h { |name| [name, value(name)] }.compact
        Options.new(mode, options)
        @signal = text(:signal)&.then { |name| signal_named(name) }
        @pyroscope = text(:pyroscope_url)&.then { |url| pyroscope_at(url) }
        @flush_interval = flushing
        @keep_bytes = bound
        read_switches
      rescue OptionError => e
        raise e.renamed(as_given(e.option))
      end

      def mode = options.fetch(:mode, :wall)

      def quiet? = @quiet

      def paused? = @paused

      def heap_snapshot? = @heap_snapshot

      # Whether a process's next profile may hold part of its last one again.
      def overlapping? = flush_interval ? of_memory? : snapshots?

      def of_memory? = Options::OF_MEMORY.include?(mode.to_sym)

      # Whether each profile is a whole window or a whole heap, and not a period.
      def snapshots? = (options.key?(:window) || heap_snapshot?) && !flush_interval

      def output? = !(text(:output) || text(:output_dir)).nil?

      def text(name)
        @env.fetch(Settings.variable(name), "").then { |given| given unless given.empty? }
      end

      private

      # An option may have been given by its other name.
      def as_given(option) = text(option) ? option : Options::ALIASES.key(option) || option

      def flushing
        given = text(:flush_interval)&.scrub
        given ? Check.seconds(:flush_interval, Units.seconds(given) || given) : @pyroscope && 30
      end

      def bound
        given = text(:keep_bytes)&.scrub or return
        unless flush_interval && (output? || !@pyroscope)
          Check.refuse(:keep_bytes, given, "left out unless periods are flushed to files")
        end
        Check.size(:keep_bytes, given)
      end

      def read_switches
        @quiet, @paused, @heap_snapshot = %i[quiet start_paused heap_snapshot].map { truth(_1) }
        return unless @heap_snapshot && flush_interval

        raise OptionError.new(:heap_snapshot, "off while the profile is flushed", "it on")
      end

      def pyroscope_at(url)
        tags = text(:pyroscope_tags)&.then { |given| pairs(:tags, given.scrub) }
        headers = { "X-Scope-OrgID" => text(:pyroscope_tenant) }.compact
        app = text(:pyroscope_app) || File.basename(Roots.working_directory || "ruby")
        Pyroscope.new(url:, app:, tags: tags || {}, headers:)
      rescue OptionError => e
        raise OptionError.new(:pyroscope_tenant, "printable ASCII") if e.option == :headers

        raise e.renamed(:"pyroscope_#{e.option}")
      end

      # What can't be converted is left for Options to refuse.
      def value(name)
        given = text(name)&.scrub or return
        case name
        when :gc, :native then truth(name)
        when :hooks then given.split(",").map { |hook| hook_named(hook.strip) }
        when :metadata then pairs(name, given)
        else READERS.fetch(name, Units.method(:number)).call(given) || given
        end
      end

      def truth(name)
        TRUTHS.fetch(Check.word(text(name) || "0")) do
          Check.refuse(name, text(name), "true, false, 1 or 0")
        end
      end

      # A class must have been loaded by an earlier -r.
      def hook_named(name)
        if name.match?(/\A[A-Z]\w*(::[A-Z]\w*)*\z/) && Object.const_defined?(name)
          Object.const_get(name)
        else
          Options::HOOKS.keys.find { _1 == Check.word(name) } || name
        end
      end

      # Vernier's own command passes pairs, as JSON in Base64.
      def pairs(name, given)
        parsed = Native.parse_json(given) || Native.parse_json(given.unpack1("m"))
        return parsed if parsed.is_a?(Hash)

        list = parsed.is_a?(Array) ? parsed : given.split(",").map { |pair| pair.split("=", 2) }
        return list.to_h.transform_keys(&:to_sym) if list.all? { |pair| pair in [String, _] }

        Check.refuse(name, given, "KEY=VALUE pairs with commas between, or a JSON object")
      end

      def signal_named(given)
        name = if given.match?(/\A\d{1,2}\z/)
                 Signal.signame(given.to_i)
               else
                 given.scrub.upcase.delete_prefix("SIG")
               end
        is_usable = Signal.list.key?(name) && !RESERVED_SIGNALS.include?(name)
        is_usable ? name : Check.refuse(:signal, given, "a signal such as USR1")
      end
    end
  end
  private_constant :Autorun
end
