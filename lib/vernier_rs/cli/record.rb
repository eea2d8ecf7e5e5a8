# frozen_string_literal: true

require_relative "collecting"

module VernierRs
  module CLI
    # <tt>vernier-rs record</tt>.
    class Record < Collecting
      PURPOSE = "Profile a running process, write the profile, and print a summary"
      SYNOPSIS = "record [flags] PID"

      STOP_SIGNALS = %w[INT TERM HUP].freeze

      private

      def define_flags
        flag("-d", "--duration SECONDS", "How long to record: 30, 2m (default: until Ctrl-C)")
        flag("--fetch", "In place of recording, take the window that it keeps already")
        super
        define_recording_flags
        define_mode_flags(window: "Keep only the last so many")
      end

      def collect(targets)
        return collect_heaps(targets) if instead?(:heap_snapshot)
        return save(ask(targets) { fetch(_1, :window) }) if instead?(:fetch)

        record(targets, recording)
      end

      def instead?(name)
        return false unless settings[name]

        others = settings.keys - [name, :children, *OUTPUT_FLAGS]
        return true if others.empty?

        raise Misuse, "#{name_of(name)} records nothing, so it can't go with #{name_of(others[0])}"
      end

      def recording
        options = @checked.options.except(:format, :metadata).transform_keys(Options::ALIASES)
        options[:hooks]&.each { Check.one_of(:hooks, _1, Options::HOOKS.keys) }
        { options:, duration:, flush_interval: @checked.flush_interval }
      end

      def duration = settings[:duration]&.then { Check.seconds(:duration, Units.seconds(_1) || _1) }

      def record(targets, recording)
        @attachments = []
        @results = Hash.new { |all, pid| all[pid] = [] }
        @saving = Mutex.new
        @is_stopping = false
        STOP_SIGNALS.each { |name| trap(name) { stop } }
        ask(targets) { record_from(_1, recording) }
      ensure
        save(@results.values.flatten) if @results.any?
      end

      def record_from(target, recording)
        target.attach(:record, recording) do |attachment|
          @attachments << attachment
          attachment.ask_to_stop if @is_stopping
          each_profile(attachment) { |result| @saving.synchronize { keep(target.pid, result) } }
        end
      end

      def started(attachment)
        length = duration ? "for #{duration.to_s.delete_suffix(".0")} s" : "until Ctrl-C"
        @announcer.say("recording process #{attachment.pid} #{length}")
      end

      # Each flush of a heap has all of it.
      def keep(pid, result)
        @results[pid].clear if @checked.of_memory?
        @results[pid] << result
        save(@results.values.flatten) if @checked.flush_interval
      end

      # A process that is stuck can't answer, so a second signal gives up on it.
      def stop
        raise Interrupt if @is_stopping

        @is_stopping = true
        @attachments.each(&:ask_to_stop)
      end
    end
  end
end
