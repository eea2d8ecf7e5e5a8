# frozen_string_literal: true

require "socket"

# Runs programs that listen, with their sockets in the test's own folder.
module Listening
  Program = Struct.new(:pid, :input, :output, :waiter)

  def sockets = path("sockets")

  def socket_of(pid) = File.join(sockets, "#{pid}.sock")

  def live_env = { "VERNIER_SOCKET_DIR" => sockets }

  # The source may use Work. It calls +ready+, and then this yields the Program.
  def listening(source, *flags, env: {})
    File.write(path("program.rb"), source)
    program = launch(*flags, env: live_env.merge(env))
    assert_equal "ready", next_line(program)
    yield program
  ensure
    kill_group(program) if program
  end

  def next_line(program)
    program.output.wait_readable(Isolation::TIMEOUT) or flunk("the program said nothing")
    program.output.gets&.chomp
  end

  # Gives the program a line, and returns its answer.
  def tell(program, line = "")
    program.input.puts(line)
    next_line(program)
  end

  def live(*arguments, env: {}) = vernier_rs(*arguments.map(&:to_s), env: live_env.merge(env))

  def dump(pid, *flags) = JSON.parse(succeeded(live("dump", pid, "--json", *flags)).out)

  # Dumps until the block accepts one.
  def dump_when(pid)
    found = nil
    await { yield(found = dump(pid)) }
    found
  end

  def thread_in(dump, name) = dump["threads"].find { _1["name"] == name }

  # The innermost frame of the first thread.
  def leaf_of(dump) = dump.dig("threads", 0, "stack", 0, "name").to_s

  def names_in(thread) = thread["stack"].map { _1["name"] }

  # Starts the command, and yields its id and what it prints.
  def in_background(*arguments)
    command = [RbConfig.ruby, "#{Programs::ROOT}/exe/vernier-rs", *arguments.map(&:to_s)]
    Open3.popen2e(Programs::CLEAN.merge(live_env), *command, chdir: folder) do |_, output, waiter|
      yield waiter, output
    ensure
      kill(waiter.pid) if waiter.alive?
    end
  end

  # A client of the test's own. It yields the socket, with the request sent.
  def connect(pid, command, **recording)
    UNIXSocket.open(socket_of(pid)) do |socket|
      socket.timeout = Isolation::TIMEOUT
      offer(socket, "#{JSON.generate(version: 1, command:, recording:)}\n")
      yield socket
    end
  end

  # The process may have hung up already, and said why.
  def offer(socket, bytes)
    socket.write(bytes)
  rescue Errno::EPIPE, Errno::ECONNRESET
    nil
  end

  # The next one's kind and bytes, or nil.
  def reply(socket)
    kind, size = socket.gets&.split
    kind && [kind, socket.read(Integer(size))]
  rescue Errno::ECONNRESET
    nil
  end

  # Up to one of that kind, or the last.
  def replies(socket, last = nil)
    all = []
    while (found = reply(socket))
      all << found
      break if found.first == last
    end
    all
  end

  private

  def launch(*flags, env:)
    source = "include Work; $stdout.sync = true; def ready = puts('ready'); load 'program.rb'"
    input, output, waiter =
      Open3.popen2e(Programs::CLEAN.merge(env), RbConfig.ruby, "-I#{Programs::ROOT}/lib", *flags,
                    "-rvernier_rs/listen", "-r#{__dir__}/work", "-e", source,
                    chdir: folder, pgroup: true)
    Program.new(waiter.pid, input, output, waiter)
  end

  # The process may have ended already.
  def kill(pid)
    Process.kill(:KILL, pid)
  rescue Errno::ESRCH
    nil
  end

  def kill_group(program)
    kill(-program.pid)
    program.waiter.join
    [program.input, program.output].each(&:close)
  end
end
