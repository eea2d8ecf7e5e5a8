# frozen_string_literal: true

require_relative "../check"
require_relative "../source"

module VernierRs
  # The ways in which a Result comes to be.
  class Result
    class << self
      # Reads a path or an IO: our own Firefox files, Vernier's, pprof or collapsed stacks, gzipped
      # or not. +max_bytes+ is the most that it may unpack to.
      def load(source, max_bytes: Source::LIMIT)
        Source.read(source, max_bytes) { |bytes| parse(bytes, max_bytes) }
      end

      # One Result of them all. They must have the same mode.
      def merge(results)
        list = listed(results)
        metas = list.map(&:meta)
        shared = metas.map { |meta| meta.slice(*SETTINGS).to_a }.reduce(:&).to_h
        new(Native::Profile.merge(list.map { |result| result.__send__(:profile) }),
            {}.merge(*metas.map { |meta| meta[:user_metadata] }), shared)
      end

      private

      def listed(results)
        list = results.is_a?(Enumerable) ? results.to_a : []
        if list.any? && list.all?(self)
          list
        else
          Check.refuse(:results, results, "a list of one or more Results")
        end
      end

      # Whatever a file holds, it can set nothing in +meta+ but what a file is meant to.
      def parse(bytes, limit)
        profile, metadata, settings = Native::Profile.read(bytes, limit)
        settings = Hash.try_convert(settings).to_h.slice(*SETTINGS)
        settings.delete(:allocation_interval) unless settings[:allocation_interval].is_a?(Integer)
        new(profile, Hash.try_convert(metadata) || {}, settings)
      end

      def recorded(profile, stack_table, options, hooks)
        facts = profile.facts
        settings = %i[allocation_interval sampling out].to_h { |name| [name, options[name]] }
        settings[:window] = options[:window] if options[:window]
        settings[:sampling] = :safepoint if facts[:used_safepoints]
        settings.merge!(describe_heap_sample(options, facts[:scale])) if options.mode == :retained
        new(profile, options[:metadata].dup, settings, stack_table:, hooks:)
      end

      # Thinning halves the rate.
      def describe_heap_sample(options, scale)
        thinned = scale * options[:sample_rate] > 1.5
        { gc: options[:gc], sample_rate: thinned ? 1 / scale : options[:sample_rate], thinned: }
      end
    end
  end
end
