# frozen_string_literal: true

require "test_helper"

# A socket's file is removed or replaced, or another process wants its path.
class LostSocketTest < ProfilerTest
  all_need :socket_recovery

  def listed(env: {})
    JSON.parse(succeeded(live("ps", "--json", env:)).out).fetch("processes").map { _1["pid"] }
  end

  # Stands for a process with the same id in another container.
  def replace_socket(pid)
    File.unlink(socket_of(pid))
    UNIXServer.new(socket_of(pid))
  end

  def test_a_client_has_a_lost_socket_put_back
    listening("ready; sleep") do |program|
      pid = program.pid
      [-> { File.unlink(socket_of(pid)) }, -> { FileUtils.rm_r(sockets) },
       -> { File.rename(sockets, path("old")) }, -> { replace_socket(pid).close },
       -> { File.unlink(socket_of(pid)) && File.write(socket_of(pid), "") }].each do |loss|
        loss.call
        await { listed == [pid] }
        FileUtils.rm_rf(path("old"))
        loss.call
        await { live("dump", pid).status.success? }

        assert_equal [0o700, 0o600], [sockets, socket_of(pid)].map { File.stat(_1).mode & 0o777 }
      end
    end
  end

  def test_a_removed_default_folder_is_put_back_for_a_client_with_other_variables
    Dir.mkdir(path("run"))
    default = { "VERNIER_SOCKET_DIR" => nil, "XDG_RUNTIME_DIR" => nil, "TMPDIR" => folder }
    listening("ready; sleep", env: default) do |program|
      FileUtils.rm_r(path("vernier_rs-#{Process.euid}"))
      env = default.merge("XDG_RUNTIME_DIR" => path("run"))

      await { live("dump", program.pid, env:).status.success? }
    end
  end

  def test_a_socket_is_not_put_in_a_folder_that_has_become_unsafe
    listening("ready; sleep") do |program|
      FileUtils.rm_r(sockets)
      Dir.mkdir(sockets)
      File.chmod(0o777, sockets)
      ring(program.pid)

      assert_empty Dir.children(sockets)
      File.chmod(0o700, sockets)
      await { listed == [program.pid] }
    end
  end

  def test_a_listener_leaves_the_socket_of_another_process_with_its_id
    listening("ready; $stdin.gets") do |program|
      other = replace_socket(program.pid)
      inode = File.stat(other.path).ino
      ring(program.pid)
      program.input.puts
      program.waiter.join

      assert_equal inode, File.stat(other.path).ino
    ensure
      other&.close
    end
  end

  def test_a_client_leaves_a_socket_that_is_being_made_and_any_other_file
    dead = listening("ready; sleep", &:pid)
    File.open(sockets) do |lock|
      lock.flock(File::LOCK_SH)

      assert_equal [[], true], [listed, File.socket?(socket_of(dead))]
    end
    File.unlink(socket_of(dead))
    File.write(socket_of(dead), "")

    assert_equal [[], true], [listed, File.file?(socket_of(dead))]
  end

  private

  # Returns once the listener has looked at its socket.
  def ring(pid)
    name = File.read("/proc/net/unix")[%r{ @(#{Regexp.escape(sockets)}/#{pid}\.\h{4})$}, 1]
    UNIXSocket.open("\0#{name}", &:read)
  end
end
