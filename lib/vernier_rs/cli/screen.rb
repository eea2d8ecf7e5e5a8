# frozen_string_literal: true

require "io/console"

module VernierRs
  module CLI
    # Where +top+ draws: the terminal's alternate screen, which is given back however it ends.
    class Screen
      # The alternate screen, no cursor, and no wrapping.
      ENTER = "\e[?1049h\e[?25l\e[?7l"
      LEAVE = "\e[?7h\e[?25h\e[?1049l"
      USUAL_SIZE = [24, 80].freeze

      # Without a terminal, each frame follows the last.
      class Plain
        def interactive? = false

        def room(_footer) = {}

        def key(timeout) = sleep(timeout).then { nil }

        def draw(text, footer)
          $stdout.puts(Time.now.strftime("--- %T"), text, *footer, "")
          $stdout.flush
        rescue Errno::EPIPE
          false
        end
      end

      def self.open(&)
        is_terminal = $stdin.tty? && $stdout.tty? && ENV.fetch("TERM", nil) != "dumb"
        is_terminal ? new.occupy(&) : yield(Plain.new)
      end

      def initialize
        @mode = $stdin.console_mode
        @is_stale = false
      end

      def occupy
        traps = { "WINCH" => proc { @is_stale = true }, "TSTP" => proc { suspend } }
        earlier = traps.to_h { |name, handler| [name, trap(name, handler)] }
        enter
        yield self
      ensure
        leave
        earlier&.each { |name, handler| trap(name, handler) }
      end

      def interactive? = true

      # The size of what is left beside that many lines.
      def room(footer)
        height, width = $stdout.winsize.then { _1.all?(&:positive?) ? _1 : USUAL_SIZE }
        { height: [height - footer, 0].max, width: }
      end

      # Nil if none came. When the screen needs drawing again, it is as if Ctrl-L had.
      def key(timeout)
        return "\f".tap { @is_stale = false } if @is_stale

        $stdin.readpartial(1) if $stdin.wait_readable(timeout)
      rescue EOFError, SystemCallError
        "q"
      end

      def draw(text, footer)
        height = room(footer.size)[:height]
        lines = text.lines(chomp: true).first(height).fill("", text.count("\n")...height) + footer
        write("\e[H#{lines.map { "\e[2K#{_1}" }.join("\r\n")}")
      end

      private

      def enter
        $stdin.raw!(intr: true)
        write(ENTER)
      end

      # A terminal that has been closed needs nothing back.
      def leave
        write(LEAVE)
        $stdin.console_mode = @mode
      rescue SystemCallError
        nil
      end

      def suspend
        leave
        Process.kill("STOP", Process.pid)
        enter
        @is_stale = true
      end

      def write(text)
        $stdout.write(text)
        $stdout.flush
      rescue SystemCallError
        false
      end
    end
  end
end
