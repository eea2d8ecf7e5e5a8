# frozen_string_literal: true

require "socket"
require_relative "protobuf"

# A loopback server that takes a push only if Pyroscope, with its default limits, would.
class PyroscopeStandIn
  Push = Struct.new(:path, :headers, :labels, :types, :time, :samples) do
    def total(column = 0) = samples.sum { |sample| sample.amounts[column] }
  end
  Sample = Struct.new(:frames, :amounts, :labels, :span_id)

  # The server drops the innermost frames of a deeper stack.
  MOST_FRAMES = 1000

  # The server keeps the first of these on a sample, and makes a series of every other label.
  SPAN_LABELS = %w[span_id profile_id].freeze

  attr_reader :pushes, :refusals, :arrivals

  # +answers+ are for the first requests: a status and more headers, :silence to hang up, :stall
  # to wait until the client does, or :hold to take the push and answer it with the next one, as the
  # server does when both are in one segment.
  def initialize(answers: [], tls: nil)
    @answers = answers
    @pushes, @refusals, @arrivals = Array.new(3) { [] }
    @listener = TCPServer.new("127.0.0.1", 0)
    @server = tls ? OpenSSL::SSL::SSLServer.new(@listener, tls) : @listener
    @thread = Thread.new { loop { serve } }
  end

  def url(login = nil)
    "http#{"s" if @server != @listener}://#{"#{login}@" if login}127.0.0.1:#{@listener.addr[1]}"
  end

  def series
    pushes.flat_map { |push| push.samples.map { push.labels.merge(_1.labels.to_h) } }.uniq
  end

  def close = @thread.kill.join && @listener.close

  private

  def serve
    client = @server.accept
    line, *lines = client.gets("\r\n\r\n").split("\r\n")
    headers = lines.to_h { |each| each.split(": ", 2) }.transform_keys(&:downcase)
    body = client.read(Integer(headers.fetch("content-length")))
    @arrivals << Process.clock_gettime(Process::CLOCK_MONOTONIC)
    planned = @answers.shift
    status = planned.nil? || planned == :hold ? take(line, headers, body) : planned
    serve if planned == :hold
    answer(client, status, headers)
  rescue StandardError => e
    @refusals << e.message
  ensure
    client&.close
  end

  # Like some proxies, it quotes the request in an error.
  def answer(client, (status, *more), headers)
    return if status == :silence
    return client.read if status == :stall

    text = status == 200 ? "" : "refused #{headers["authorization"]} \e[31m#{@refusals.last}"
    lines = ["HTTP/1.1 #{status} X", "Content-Length: #{text.bytesize}", *more, "", text]
    client.write(lines.join("\r\n"))
  end

  def take(line, headers, body)
    path = line[%r{\APOST (\S*)/push\.v1\.PusherService/Push HTTP/1\.1\z}, 1]
    check("the endpoint", path && headers["content-type"] == "application/proto")
    Protobuf.fields(body)[1].map { Protobuf.fields(_1) }.each do |series|
      labels = series[1].map { |pair| Protobuf.fields(pair).values_at(1, 2).map { text(_1.first) } }
      profiles = series[2].map { |raw| read(Protobuf.fields(raw)[1].first, labels) }
      @pushes.concat(profiles.map { Push.new(path, headers, labels.to_h, *_1) })
    end
    200
  rescue StandardError => e
    @refusals << e.message
    400
  end

  def read(gzipped, labels)
    bytes = Zlib.gunzip(gzipped)
    profile = Protobuf.fields(bytes)
    strings = profile[6].map { text(_1) }
    types = types_of(profile, strings, labels.to_h.fetch("__name__"))
    samples = samples_of(profile, strings)
    check("the size", bytes.bytesize <= 2 << 20 && samples.size <= 16_000 && strings.first == "")
    check("the time", (profile[9].first / 1e9).between?(Time.now.to_f - 3600, Time.now.to_f + 600))
    check("the values", samples.all? { _1.amounts.size == types.size })
    samples.map(&:labels).uniq.each { |own| check_labels(labels + own) }
    [types, profile[9].first, samples]
  end

  # As the server spells them.
  def types_of(profile, strings, name)
    spell = ->(type) { Protobuf.fields(type).values_at(1, 2).map { strings.fetch(_1.first) } }
    profile[1].map { |type| [name, *spell.call(type), *spell.call(profile[11].first)].join(":") }
  end

  def samples_of(profile, strings)
    functions = by_id(profile[5]) { |function| strings.fetch(function[2].first || 0) }
    locations = by_id(profile[4]) do |location|
      functions.fetch(Protobuf.fields(location[4].first)[1].first)
    end
    profile[2].map { Protobuf.fields(_1) }.map do |sample|
      labels = sample[3].map do |label|
        Protobuf.fields(label).values_at(1, 2).map { strings.fetch(_1.first) }
      end
      spans, labels = labels.partition { |name, _| SPAN_LABELS.include?(name) }
      check("the span's ids", spans.size <= 1)
      Sample.new(locations.fetch_values(*Protobuf.numbers(sample[1]).last(MOST_FRAMES)),
                 Protobuf.numbers(sample[2]), labels, spans.dig(0, 1))
    end
  end

  def by_id(messages)
    messages.map { Protobuf.fields(_1) }.to_h { |fields| [fields[1].fetch(0), yield(fields)] }
  end

  def check_labels(pairs)
    names = pairs.map(&:first)
    check("the labels #{names}",
          names.size <= 30 && names.uniq == names && names.all?(/\A[A-Za-z_]\w{0,1023}\z/))
    check("the service",
          pairs.assoc("service_name") && pairs.all? { |_, value| value.bytesize.between?(1, 2048) })
  end

  def text(bytes)
    bytes.to_s.dup.force_encoding("UTF-8").tap { check("the text", _1.valid_encoding?) }
  end

  def check(what, holds) = holds || raise("#{what} won't do")
end
