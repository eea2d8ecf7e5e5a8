# frozen_string_literal: true

module VernierRs
  module CLI
    # The flags that +run+, +record+ and +heap+ share. Each stands for the variable of its name.
    module ProfileFlags
      OUTPUT_FLAGS = %i[output output_dir format metadata quiet].freeze

      private

      def define_output_flags
        flag("-o", "--output FILE", "Where to write the profile; the extension picks the format")
        flag("--output-dir FOLDER", "The folder for it (default: this one)")
        flag("--format NAME", Format::ALL.map(&:name).join(", "))
        repeatable("--metadata KEY=VALUE", "Kept in the profile; may be repeated")
        flag("--quiet", "Print no summary")
      end

      def define_recording_flags
        flag("--mode MODE",
             "wall (the default), cpu, retained (live objects) or malloc (C's memory)")
        flag("--heap-snapshot", "In place of a profile, who holds the memory at the end")
        repeatable("--hooks NAMES", "rails, sequel or memory_usage, with commas between")
        flag("--flush-interval SECONDS",
             "Save this often, so that a kill loses only the last period")
      end

      # +window+ describes that flag.
      def define_mode_flags(window:)
        @parser.separator("\nIn wall and cpu mode:")
        flag("--interval MICROSECONDS", "Time between samples: 1000, 1ms (default: 500)")
        flag("--allocation-interval N", "Also record one allocation in N")
        flag("--threads WHICH",
             "all (the default), or current: the main thread and those it starts")
        flag("--native", "C and Rust frames among the Ruby ones")
        flag("--sampling KIND", "signal (the default), or safepoint to send no signals")
        flag("--window SECONDS", window)
        define_memory_flags
      end

      def define_memory_flags
        @parser.separator("\nIn retained mode:")
        flag("--sample-rate FRACTION", "The share of objects to track (default: 1)")
        flag("--max-objects N", "The most to track at once")
        @parser.separator("\nIn malloc mode:")
        flag("--sample-bytes SIZE", "Bytes between samples: 65536, 64kB (default: 524288)")
        @parser.separator("\nIn retained and malloc mode:")
        flag("--[no-]gc", "Collect garbage before the start (default: yes)")
        @parser.separator("\nWith --allocation-interval or --sample-rate:")
        flag("--duty-cycle FRACTION", "Watch only this share of the objects, in bursts: 0.05")
      end

      def variables
        values = settings.merge(hooks: settings[:hooks]&.join(","), metadata:).compact
        values.to_h { |name, value| ["VERNIER_#{name.upcase}", value.to_s] }
      end

      def metadata
        pairs = settings[:metadata]&.map do |pair|
          pair.include?("=") ? pair.split("=", 2) : Check.refuse("--metadata", pair, "KEY=VALUE")
        end
        Native.generate_json(pairs.to_h) if pairs
      end
    end
  end
end
