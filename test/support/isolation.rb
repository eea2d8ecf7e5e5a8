# frozen_string_literal: true

# Runs part of a test in a child process, where a crash or a hang is a failure like any other.
module Isolation
  TIMEOUT = 120

  # The block's assertions count as the test's, and so does a skip.
  def isolated(&)
    folder # made here, so that the parent removes it
    reader, writer = IO.pipe.each(&:binmode)
    pid = fork_amid_threads { report_to(writer, &) }
    writer.close
    report = Thread.new { reader.read }
    status = reap(pid)
    assert_predicate status, :success?, "the child ended with #{status.inspect}"
    count, verdict, message = report.value.split(" ", 3)
    self.assertions += Integer(count)
    send(verdict, message.force_encoding("UTF-8").scrub) if verdict
  ensure
    reader.close
  end

  def reap(pid)
    waiter = Process.detach(pid)
    return waiter.value if waiter.join(TIMEOUT)

    Process.kill(:KILL, pid)
    flunk "process #{pid} hung"
  end

  # The exit status of a child that runs the block and no at_exit handler of the test's.
  def status_of
    pid = fork do
      yield
      exit!(0)
    rescue SystemExit => e
      exit!(e.status)
    end
    reap(pid)
  end

  # The gem's Ruby threads, which Thread.list leaves out.
  def own_threads = VernierRs.const_get(:Threads).all - Thread.list

  def native_thread_names
    return Libc.mach_thread_names unless File.exist?("/proc/self/task")

    Dir.glob("/proc/self/task/*/comm").filter_map do |file|
      File.read(file).chomp
    rescue SystemCallError
      nil
    end
  end

  # The kernel lists a joined thread for a moment longer.
  def lasting_samplers
    500.times { native_thread_names.include?("vernier_rs") ? sleep(0.01) : break }
    native_thread_names.count("vernier_rs")
  end

  def assert_sampler_gone = assert_equal(0, lasting_samplers, "sampler threads")

  private

  def report_to(writer)
    before = assertions
    yield
    writer.write(assertions - before)
    exit!(0)
  rescue Exception => e # rubocop:disable Lint/RescueException
    verdict = e.is_a?(Minitest::Skip) ? "skip #{e}" : "flunk #{e.full_message(highlight: false)}"
    writer.write(assertions - before, " ", verdict)
    exit!(0)
  end
end
