# frozen_string_literal: true

require "test_helper"
require "shellwords"

class TopTest < ProfilerTest
  all_need :listen

  SERVER = <<~RUBY
    def crunch = loop { VernierRs.request("crunch") { first_work(0.02) } }
    named_thread("cruncher") { crunch }
    parked_thread("napper\\e[2J") { VernierRs.request("nap") { sleep } }
    ready
    sleep
  RUBY

  def top(pid, *flags) = succeeded(live("top", pid, "--refresh", 0.2, *flags)).out

  def test_without_a_terminal_it_prints_plain_frames
    listening(SERVER) do |program|
      text = nil
      await { (text = top(program.pid, "--frames", 3)).include?("Work#spin") }

      assert_equal 3, text.scan(/^--- \d\d:\d\d:\d\d$/).size
      refute_includes text, "\e"
      [/^Process +#{program.pid}, Ruby .*RSS [\d.]+ MB/, /^Lately +GVL held \d+%.* GC \d+%/,
       /s  nap, waiting in a sleep.*program.rb:3$/, /cruncher, now runn/,
       /napper\\u\{1b\}\[2J, now waiting in a sleep/].each { assert_match _1, text }
    end
  end

  def test_a_thread_or_a_route_can_be_picked
    listening(SERVER) do |program|
      [%w[--thread napper], %w[--route nap]].each do |flags|
        text = nil
        await do
          (text = top(program.pid, "--frames", 2, "--waits", *flags)).include?("Kernel#sleep")
        end

        refute_match(/crunch|Work#spin/, text)
      end
    end
  end

  needs :dump_without_gvl
  def test_it_shows_why_a_stuck_process_sends_nothing_and_ends_with_the_process
    source = "ready; Libc.usleep(2_000_000_000, gvl: true)"
    listening(source, "-W0", "-r#{ROOT}/test/support/libc") do |program|
      dump_when(program.pid) { _1["stuck"] }
      in_background("top", program.pid, "--refresh", 0.2) do |client, output|
        assert(output.each_line.any?(/^Stuck +main has had the GVL/))
        Process.kill(:KILL, program.pid)

        assert_match(/process #{program.pid} has ended/, output.read)
        assert_predicate client.value, :success?
      end
    end
  end

  def test_keys_sort_pick_and_pause_in_a_terminal
    in_terminal do
      await { screen.include?("methods on a CPU, by self") }

      assert_equal ["1 0", 24], [modes, screen.lines.size]
      press("s") { screen.include?("methods on a CPU, by total") }
      press("w") { screen.include?("methods, with their waits") }
      press("t") { screen.match?(/^Showing +thread \S+/) }
      press("r") { screen.match?(/^Showing +thread .*, route /) }
      press("a") { !screen.include?("Showing") }
      press("p") { screen.include?("PAUSED") }
      paused = screen
      sleep 0.6

      assert_equal paused, screen
      tmux("resize-window", "-x", "50", "-y", "12")
      await do
        screen.lines.size == 12 && screen.start_with?("Process") && screen.include?("PAUSED")
      end
    end
  end

  def test_the_terminal_is_given_back_however_it_ends
    [-> { tmux("send-keys", "q") }, -> { tmux("send-keys", "C-c") },
     -> { Process.kill(:TERM, Integer(File.read(path("top.pid")))) },
     -> { Process.kill(:KILL, @program.pid) }].each do |ending|
      in_terminal do
        await { screen.include?("q quit") }
        ending.call
        await { screen.include?("settings are") }

        assert_includes screen, "settings are the same"
        assert_equal "0 1", modes
      end
    end
  end

  private

  def tmux(*arguments)
    succeeded(run_command("tmux", "-u", "-S", path("tmux#{@program.pid}"), *arguments,
                          env: live_env)).out
  end

  def screen = tmux("capture-pane", "-p")

  # Whether the alternate screen is on, and the cursor.
  def modes = tmux("display-message", "-p", "\#{alternate_on} \#{cursor_flag}").chomp

  def press(key, &)
    tmux("send-keys", key)
    await(&)
  end

  def in_terminal
    listening(SERVER) do |program|
      @program = program
      command = [RbConfig.ruby, "#{ROOT}/exe/vernier-rs", "top", program.pid, "--refresh", 0.2]
      File.write(path("terminal.sh"), <<~SHELL)
        trap : INT
        before=$(stty -g)
        sh -c 'echo $$ >top.pid; exec "$@"' sh #{command.shelljoin}
        [ "$before" = "$(stty -g)" ] && echo settings are the same || echo settings are changed
        sleep 600
      SHELL
      tmux("-f", File::NULL, "new-session", "-d", "-x", "100", "-y", "24", "sh terminal.sh")
      yield
    ensure
      tmux("kill-server")
    end
  end
end
