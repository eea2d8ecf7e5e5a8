# frozen_string_literal: true

require_relative "../../vernier_rs"
require_relative "announcer"
require_relative "files"
require_relative "saver"
require_relative "settings"
require_relative "spool"

module VernierRs
  # Keeps a collector running for the whole of a program, through its forks, to whatever its end is.
  module Autorun
    autoload :HeapWatch, "#{__dir__}/heap_watch"
    autoload :Periods, "#{__dir__}/periods"

    class << self
      attr_reader :collector

      def install
        is_descendant = descendant?
        configure
        @settings.flush_interval ? plan_periods(is_descendant) : plan_one_profile(is_descendant)
        listen(@settings.signal) if @settings.signal
        start unless @settings.paused?
      rescue ArgumentError, Error => e
        message = e.is_a?(OptionError) ? e.message_for(Settings.variable(e.option)) : e.message
        abort "vernier_rs: #{message}" unless is_descendant

        warn "vernier_rs: process #{Process.pid} isn't profiled: #{message}"
      end

      def running? = !collector.nil?

      def start
        fresh = @settings.heap_snapshot? ? HeapWatch.new(@settings.options) : new_collector
        @flusher = @periods&.flusher(fresh)
        (@flusher || fresh).start
        @collector = fresh
      end

      # Writes the profile. No other thread can run between the first two lines.
      def stop
        stopping = @collector
        @collector = nil
        return unless stopping

        Native.masking { @flusher ? @flusher.stop : save { stopping.stop } }
      end

      # A window or a heap is written, and goes on.
      def toggle
        return attempt { start } unless running?
        return stop unless @settings.snapshots?

        Native.masking { save { @collector.snapshot } }
      end

      private

      def new_collector
        Collector.new(@settings.mode, @settings.options)
                 .tap { |fresh| Native.include_thread(fresh, Thread.main) }
      end

      # A descendant's program has begun its work, so a bad setting must not stop it.
      def descendant? = ENV.key?(Spool::VARIABLE) || ENV.key?(Files::CLAIM)

      def configure
        @collector = @toggler = @periods = @flusher = nil
        @writing = Mutex.new
        @settings = Settings.new(ENV)
        @files = Files.new(@settings)
        @spool = Spool.from_environment
        @announcer = Announcer.new(quiet: @settings.quiet?)
        @saver = Saver.new(@files, @spool, @announcer)
        @spool&.note_ruby_ran
        @spool ? @files.disown : @files.claim
        Native.reserve_descriptor
      end

      def plan_one_profile(is_descendant)
        @files.check unless is_descendant
        policy = Supervisor::Policy.new(exit_stage: :last, before_exit: method(:before_exit),
                                        exit_cancelled: method(:exit_cancelled),
                                        after_fork: method(:after_fork))
        Supervisor.register(self, policy)
      end

      # The flusher has a policy of its own.
      def plan_periods(is_descendant)
        @periods = Periods.new(@settings, @files, @spool)
        @announcer.say(@periods.to_s) unless is_descendant
      end

      # Returns what #exit_cancelled needs to know.
      def before_exit
        return [false, false] if @writing.owned?

        @toggler.join if @toggler && @toggler != Thread.current
        attempt { @collector&.pause }
        on_writer_thread do
          state = [running?, @files.owner?]
          stop
          state
        end
      end

      def exit_cancelled((was_running, was_owner))
        @files.take_over if was_owner
        attempt { start } if was_running
      end

      def after_fork
        @toggler = nil
        @collector = nil unless @collector.nil? || attempt { @collector.restart }
      end

      # A trap can't take a lock, which a hook may need. Each toggle waits for the one before.
      def listen(signal)
        @announcer.say("to toggle the profiler: kill -#{signal} #{Process.pid}")
        trap(signal) do
          earlier = @toggler
          @toggler = BackgroundThread.new("toggle") do
            earlier&.join
            toggle
            @announcer.say("profiling process #{Process.pid}") if running?
          end
        end
      end

      # No mask holds back Ctrl-C or a trap, but only the main thread gets them. Whoever exits next
      # waits for the lock.
      def on_writer_thread(&work)
        writer = Native.masking do
          BackgroundThread.new("writer") { Native.masking { @writing.synchronize(&work) } }
        end
        writer.value
      rescue ThreadError
        writer ? raise : yield
      ensure
        writer&.join
      end

      def save(&) = attempt { @saver.call(&) }

      # Once the program is running, nothing that goes wrong with its profile may stop it. Nil if it
      # failed.
      def attempt
        yield
      rescue StandardError, NoMemoryError => e
        @announcer.complain(e.message)
      end
    end
  end
end
