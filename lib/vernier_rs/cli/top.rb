# frozen_string_literal: true

require_relative "attaching"

module VernierRs
  module CLI
    # <tt>vernier-rs top</tt>.
    class Top < Attaching
      PURPOSE = "Watch a running process: its hottest code, its threads and its requests"
      SYNOPSIS = "top [flags] PID"

      KEYS = "q quit  p pause  s sort  w waits  t/T thread  r/R route  a all"
      # Seconds between two searches for new workers.
      SEARCH_INTERVAL = 5

      # What a screen is drawn from, and what that drawing found to pick from.
      Moment = Struct.new(:result, :answers, :problems, :threads, :routes)

      private

      def define_flags
        super
        flag("--thread TEXT", "Only threads with this in their name")
        flag("--route NAME", "Only this route or job")
        choice("--sort BY", %w[self total], "Which time orders the methods:")
        flag("--waits", "Count waits in the methods' times too")
        number("--refresh SECONDS", :seconds, 0.1..60, "Time between screens (default: 1)")
        number("--interval MICROSECONDS", :microseconds, 100..1_000_000,
               "Time between samples (default: 10000)")
        number("--frames N", Integer, 1..1_000_000_000, "Stop after this many screens")
      end

      def perform(operands)
        require_relative "../client/feed"
        require_relative "screen"
        @feeds = {}
        @is_paused = false
        follow(targets(operands))
        @root = pid_in(operands.first)
        ending = Screen.open { |screen| watch(screen) }
        CLI.complain("process #{@root} has ended") if ending == :gone
        0
      rescue Interrupt
        0
      ensure
        @feeds&.each_value(&:close)
      end

      def refresh = settings.fetch(:refresh, 1)

      def follow(targets)
        @searched_at = Clock.seconds
        interval = settings.fetch(:interval, 10_000)
        targets.each { @feeds[_1.pid] ||= Client::Feed.new(_1, refresh:, interval:) }
      end

      def watch(screen)
        @screen = screen
        @moment = nil
        return :quit unless wait(refresh + 1) { @feeds.each_value.all?(&:ready?) }

        (1..settings[:frames]).each do |number|
          return :quit unless number == 1 || wait(refresh)
          return :gone unless update
          return :quit unless draw
        end
      end

      # Takes keys for that long, or until the block is true. False if one was to quit.
      def wait(seconds)
        deadline = Clock.seconds + seconds
        until Clock.seconds >= deadline || (block_given? && yield)
          key = @screen.key((deadline - Clock.seconds).clamp(0, 0.05))
          return false if key == "q"

          press(key) if key && @moment
        end
        true
      end

      def press(key) # rubocop:disable Metrics
        case key
        when "p", " " then @is_paused = !@is_paused
        when "s" then settings[:sort] = settings[:sort] == "total" ? "self" : "total"
        when "w" then settings[:waits] = !settings[:waits]
        when "t", "T" then pick(:thread, @moment.threads, key == "t" ? 1 : -1)
        when "r", "R" then pick(:route, @moment.routes, key == "r" ? 1 : -1)
        when "a" then settings.merge!(thread: nil, route: nil)
        end
        draw
      end

      # The order stays as it was at the first pick, or the same two could come round for ever.
      def pick(name, busiest, step)
        @choices ||= {}
        choices = @choices[name] = [nil, *(@choices[name] if settings[name]), *busiest].uniq
        settings[name] = choices[((choices.index(settings[name]) || 0) + step) % choices.size]
      end

      # False once every process has ended.
      def update
        @feeds.delete_if { |_, feed| feed.ended? }
        search if settings[:children] && Clock.seconds > @searched_at + SEARCH_INTERVAL
        take_moment(@feeds.values) if @feeds.any? && !@is_paused
        @feeds.any?
      end

      def take_moment(feeds)
        periods = feeds.flat_map(&:periods)
        Native.release(@moment.result) if @moment&.result
        @moment = Moment.new(periods.any? ? Result.merge(periods) : nil,
                             list(ask(feeds, &:answer)), feeds.filter_map(&:problem))
      end

      def search
        follow(Client.family(@root) { nil })
      rescue Error
        nil
      end

      # False if nobody reads it any more.
      def draw
        footer = @moment.problems.map { Native.printable(_1) }
        footer << "#{"PAUSED  " if @is_paused}#{KEYS}" if @screen.interactive?
        options = { **terminal, **settings.slice(:thread, :route), **@screen.room(footer.size),
          by_total: settings[:sort] == "total", with_waits: settings[:waits] == true }
        text, @moment.threads, @moment.routes =
          Native.render_top(@moment.result, @moment.answers, options)
        @screen.draw(text, footer)
      end
    end
  end
end
