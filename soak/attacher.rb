# frozen_string_literal: true

require "json"
require "socket"
require_relative "intervals"

# A client that attaches to a round's process at random, and leaves in any of the ways there are.
class Attacher
  # What a hazard of the round's may rightly cause.
  EXCUSES = /Ractor|exiting|keeps the GVL|would disturb|profiling it already|no thread answered/

  @answers = 0

  class << self
    # How many requests were answered to their end.
    attr_accessor :answers
  end

  def initialize(pid, seed)
    @path = File.join(ENV.fetch("VERNIER_SOCKET_DIR"), "#{pid}.sock")
    @random = Random.new(seed)
    # Ruby itself can crash if M:N threads come and go, and all but a dump need a thread.
    @commands = seed % 5 == 4 ? %i[dump] : %i[dump dump dump record record heap]
    @seed = seed
  end

  def during
    thread = Thread.new { loop { attach } }
    thread.abort_on_exception = true
    yield
  ensure
    thread.kill.join
  end

  private

  def pick(choices) = choices.sample(random: @random)

  def recordings
    interval = pick(Intervals.of(@seed))
    [{ options: { interval: } },
     { options: { mode: :cpu, interval: } },
     { options: { interval: }, flush_interval: 0.01, with_dumps: true },
     { options: { mode: :retained, sample_rate: 0.01, gc: false } },
     { options: { mode: :malloc, gc: false }, flush_interval: 0.01 }]
  end

  def attach
    sleep(@random.rand(0.05))
    command = pick(@commands)
    UNIXSocket.open(@path) do |socket|
      socket.puts(JSON.generate(version: 1, command:, recording: pick(recordings)))
      read(socket)
    end
  rescue SystemCallError
    nil # it has yet to start, or has ended
  end

  def read(socket)
    while (kind, bytes = reply(socket))
      return if kind == "started" && !linger(socket)

      Attacher.answers += 1 if kind == "end"
      abort "soak: with seed #{@seed}, a client was told: #{bytes}" if refusal?(kind, bytes)
    end
  end

  # Nil at the end, which may come in mid-reply as the process exits.
  def reply(socket)
    kind, size = socket.gets&.split
    bytes = size && socket.read(size.to_i)
    [kind, bytes] if bytes&.bytesize == size.to_i
  end

  # False if it is to hang up.
  def linger(socket)
    sleep(@random.rand(0.05))
    pick(["s", "s", "garbage", nil])&.then { socket.write(_1) }
  end

  def refusal?(kind, bytes) = kind == "error" && !bytes.match?(EXCUSES)
end
