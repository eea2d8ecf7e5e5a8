# frozen_string_literal: true

require "test_helper"

class SocketTest < ProfilerTest
  all_need :listen

  # It tells whether anything of a profile is left.
  WATCHED = <<~RUBY
    ready
    native = VernierRs.const_get(:Native)
    p [VernierRs.const_get(:Threads).all.size, native.sampling?] while $stdin.gets
  RUBY

  def processes(*arguments)
    JSON.parse(succeeded(live("ps", "--json", *arguments)).out).fetch("processes")
  end

  def run_listening(source, env: live_env) = run_ruby("-rvernier_rs/listen", "-e", source, env:)

  def test_the_socket_and_its_folder_are_private
    listening("File.umask(0); ready; sleep") do |program|
      modes = [sockets, socket_of(program.pid)].map { File.stat(_1).mode & 0o777 }

      assert_equal [0o700, 0o600], modes
    end
  end

  def test_a_folder_that_others_could_use_is_refused_and_the_program_goes_on
    Dir.mkdir(path("open"))
    File.chmod(0o755, path("open"))
    File.symlink(folder, path("link"))
    File.write(path("file"), "")
    { "open" => "mode 755", "link/" => "is a link", "file" => "isn't a folder",
      "a" * 120 => "too long" }.each do |name, cause|
      outcome = succeeded(run_listening("print 1", env: { "VERNIER_SOCKET_DIR" => path(name) }))

      assert_equal "1", outcome.out
      assert_match(/isn't listening: .*#{cause}/, outcome.err)
    end
    assert_match(/mode 755/, live("ps", env: { "VERNIER_SOCKET_DIR" => path("open") }).err)
  end

  def test_the_default_folder_is_under_the_runtime_or_the_temporary_one
    %w[XDG_RUNTIME_DIR TMPDIR].each do |name|
      Dir.mkdir(path(name))
      env = { "XDG_RUNTIME_DIR" => nil, name => path(name) }
      found = succeeded(run_listening("print Dir['**/*.sock'].join, ' ', $$", env:)).out.split

      assert_equal "#{name}/vernier_rs-#{Process.euid}/#{found.last}.sock", found.first
    end
  end

  only_if Process.euid.zero?
  def test_another_user_is_refused_even_if_the_socket_is_opened_to_all
    listening("ready; sleep") do |program|
      File.chmod(0o777, folder, sockets, socket_of(program.pid))
      isolated do
        Process::Sys.setuid(65_534)

        assert_equal [["error", "only user 0 and root may ask"]],
                     connect(program.pid, :dump) { replies(_1) }
      end
      File.chmod(0o700, sockets)
      File.chown(65_534, nil, sockets)

      assert_match(/belongs to user 65534/, run_listening("").err)
    end
  end

  def test_every_way_out_removes_the_socket
    ["exit", "exit!", "abort", "exec('true')", "Process.kill(:TERM, $$); sleep",
     "Process.wait(fork { nil })", "Process.wait(fork { fork { nil }; exit! })"].each do |ending|
      outcome = run_listening("print Dir['sockets/*'].size; $stdout.flush; #{ending}")

      assert_equal ["1", []], [outcome.out, Dir.children(sockets)], ending
    end
  end

  def test_it_follows_forks_a_failed_exec_and_a_daemon
    listening(<<~RUBY) do |program|
      (exec("/no/such/program") rescue nil)
      fork { $0 = "worker\\e[2J"; fork { $0 = "helper"; sleep }; sleep }
      $0 = "master"
      fork { Process.daemon(true, true); $0 = "daemon"; $stdin.gets; exit }
      ready
      Process.wait
      sleep
    RUBY
      await { processes.map { _1["title"] }.sort == ["daemon", "helper", "master", "worker\e[2J"] }
      family = processes(program.pid, "--children")

      assert_equal(["master", "worker\e[2J", "helper"], family.map { _1["title"] })
      assert_equal(family.first(2).map { _1["pid"] }, family.last(2).map { _1["parent"] })
      assert_includes 5e6..5e8, family.first["rss"]
      assert_match(/ master\n.* └─ worker\\u\{1b\}\[2J\n.*    └─ helper\n/, live("ps").out)
      assert_equal(family.drop(1).map { _1["pid"] },
                   dump(program.pid, "--children")["children"].map { _1["pid"] })
      program.input.puts
      await { Dir.children(sockets).size == 3 }
    end
  end

  def test_a_stale_socket_is_no_process_even_if_its_id_is_in_use
    dead = listening("ready; sleep", &:pid)
    FileUtils.ln(socket_of(dead), socket_of(Process.pid))

    assert_empty processes
    assert_equal ["#{Process.pid}.sock"], Dir.children(sockets)
    assert_match(/there is no process #{dead}/, live("dump", dead).err)
    %w[dump top record heap].each do |command|
      outcome = live(command, Process.pid)

      assert_equal 2, outcome.status.exitstatus
      assert_match(%r{isn't listening .*ruby -r vernier_rs/listen}, outcome.err)
    end
  end

  def test_a_stopped_process_is_reported_and_the_others_are_listed
    listening("child = fork { sleep }; ready; puts child; sleep") do |program|
      child = Integer(next_line(program))
      await { processes.size == 2 }
      Process.kill(:STOP, child)
      outcome = live("ps")

      assert_equal 1, outcome.status.exitstatus
      assert_match(/process #{child}: no answer/, outcome.err)
      assert_match(/^ *#{program.pid} /, outcome.out)
    end
  end

  def test_bad_requests_are_refused_with_their_cause
    requests = {
      "GET / HTTP/1.1\n" => /isn't a request/, "\xFF\x00\n".b => /isn't a request/,
      "x" * 100_000 => /over 4096 bytes/, '{"version":1' => /request is incomplete/,
      %({"version":2,"command":"new"}\n) => /protocol 1 and not 2/,
      %({"version":1,"command":"eval"}\n) => /unknown variant `eval`/,
      %({"version":1,"command":"record","recording":{"options":{"out":"x"}}}\n) => /field `out`/,
      %({"version":1,"command":"record","recording":{"duration":-1}}\n) => /duration must be/,
      %({"version":1,"command":"record","recording":{"options":{"hooks":["Object"]}}}\n) =>
        /hooks must be/
    }
    listening(WATCHED) do |program|
      requests.each do |bytes, cause|
        kind, text = UNIXSocket.open(socket_of(program.pid)) do |socket|
          offer(socket, bytes)
          replies(socket).last
        end

        assert_equal "error", kind
        assert_match cause, text
      end
      await { tell(program) == "[1, false]" }
    end
  end

  def test_a_client_that_is_killed_stalls_or_babbles_stops_its_profile
    listening(WATCHED) do |program|
      %i[KILL STOP].each do |signal|
        in_background("record", program.pid) do |client, output|
          assert_match(/recording process/, output.gets)
          assert_equal "[2, true]", tell(program)
          Process.kill(signal, client.pid)
          await { tell(program) == "[1, false]" }
        end
      end
      connect(program.pid, :record) do |socket|
        replies(socket, "started")
        socket.write("..?")

        assert_empty replies(socket)
        await { tell(program) == "[1, false]" }
      end
    end
  end

  def test_sessions_have_a_cap_which_leaves_room_for_a_dump
    listening(WATCHED) do |program|
      in_sessions(program.pid, 4) do
        assert_equal ["error", "4 clients are profiling it already"],
                     connect(program.pid, :record) { replies(_1).last }
        assert_equal "end", connect(program.pid, :dump) { replies(_1).last.first }
      end
      await { connect(program.pid, :record, duration: 0.01) { replies(_1).last.first } == "end" }
    end
  end

  private

  def in_sessions(pid, count, &block)
    return yield if count.zero?

    connect(pid, :record) do |socket|
      heartbeat = Thread.new { loop { sleep(0.5).then { offer(socket, ".") } } }
      assert_equal "started", replies(socket, "started").last.first
      in_sessions(pid, count - 1, &block)
    ensure
      heartbeat.kill.join
    end
  end
end
