# frozen_string_literal: true

module Bench
  # Forked workers of this process, and the memory that they really use.
  module Cluster
    WORKERS = 4

    class << self
      # Each worker runs the block in its turn. The trial's cost is the cluster's PSS, and its
      # profile has every worker's heap snapshot.
      def run(trial, &)
        workers = Array.new(WORKERS) { (IO.popen("-", "r+") || work(trial, &)).tap(&:gets) }
        trial.cost = [Process.pid, *workers.map(&:pid)].sum { pss(_1) }
        workers.each { _1.puts || _1.gets }
        merge(trial.profile, workers) if trial.profile
        workers.each(&:puts).each(&:close)
      end

      private

      def work(trial)
        $stdout.sync = true
        yield
        puts || $stdin.gets
        VernierRs.heap_snapshot(out: "#{trial.profile}.#{Process.pid}.json") if trial.profile
        puts || $stdin.gets
        exit!(0)
      end

      def pss(pid) = 1024 * Integer(File.read("/proc/#{pid}/smaps_rollup")[/^Pss:\s*(\d+)/, 1])

      def merge(profile, workers)
        files = workers.map { "#{profile}.#{_1.pid}.json" }
        VernierRs::Result.merge(files.map { VernierRs::Result.load(_1) }).write(out: profile)
        File.delete(*files)
      end
    end
  end
end
