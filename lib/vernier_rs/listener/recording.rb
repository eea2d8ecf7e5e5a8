# frozen_string_literal: true

module VernierRs
  module Listener
    # A profile that one client asked for. It ends with that client, or with the process.
    class Recording
      MODES = %i[wall cpu retained malloc].freeze

      # Sends the block's Result, and says so if it is incomplete.
      def self.deliver(session)
        result = begin
          yield
        rescue Error => e
          session.say(:warning, e.message) if e.result
          e.result or raise
        end
        Native.send_result(session, result)
      ensure
        Native.release(result) if result
      end

      def initialize(session, options:, duration:, flush_interval:, with_dumps:)
        @session = session
        @duration = duration && Check.seconds(:duration, duration)
        @flush_interval = flush_interval && Check.seconds(:flush_interval, flush_interval)
        @with_dumps = with_dumps
        mode = Check.one_of(:mode, options[:mode] || :wall, MODES)
        # Any other option would cause a warning on the program's standard error.
        @collector = Collector.new(mode, options.slice(:hooks, *Options::BY_MODE[mode].keys))
        @sending = TrapSafeLock.new
      end

      def run
        Native.include_thread(@collector, Thread.main)
        @collector.start
        Native.disown_start
        Supervisor.register(self, policy)
        @session.say(:started, "")
        finish unless send_periods == :gone
      ensure
        Native.masking { abandon }
      end

      private

      def policy
        Supervisor::Policy.new(exit_stage: :last, before_exit: method(:finish_at_exit),
                               after_fork: method(:abandon))
      end

      # Returns why the periods ended.
      def send_periods
        period_end = Clock.seconds
        last_end = @duration && (period_end + @duration)
        loop do
          period_end = [@flush_interval && next_end(period_end), last_end].compact.min
          turn = @session.wait(period_end && (period_end - Clock.seconds))
          return turn unless turn == :elapsed && period_end != last_end

          while_running { send_period }
        end
      end

      # A late period doesn't make the next much shorter.
      def next_end(last) = [last + @flush_interval, Clock.seconds + (@flush_interval / 2)].max

      def send_period
        @session.send_dump if @with_dumps
        Recording.deliver(@session) { @collector.flush }
      end

      def finish(warning = nil)
        while_running do
          @session.say(:warning, warning) if warning
          Recording.deliver(@session) { @collector.stop }
          @session.say(:end, "")
          @session.close
        end
      end

      def finish_at_exit
        @session.hurry
        finish("it exited, which ended the profile")
      rescue StandardError => e
        @session.say(:error, e.message)
      end

      def while_running
        @sending.synchronize { yield if @collector.state == :running }
      end

      # The exiting thread may be in #finish.
      def abandon
        Supervisor.unregister(self)
        @sending.synchronize do
          Native.release(@collector.stop) if @collector.state in :running | :inherited
        end
      rescue Error
        nil
      end
    end
  end
end
