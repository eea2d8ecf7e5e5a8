# frozen_string_literal: true

require "tmpdir"

# Flushers that write to one bounded folder, and prune it at the same time. A part of Hazards.
module FolderHazards
  KEEP_BYTES = 200_000

  # Keeps the lines that a flusher logs.
  class Complaints < Array
    alias warn push
  end

  private

  # A sink that other hazards have held up may go on writing after its flusher's stop.
  def prune_together
    folder = Dir.mktmpdir
    plant_old_files(folder)
    log = Complaints.new
    flushers = Array.new(3) { bounded_flusher(folder, log).start }
    spin(0.03)
    flushers.each(&:stop)
    check_folder(folder) if log.empty?
    raise "a write failed: #{log}" if log.any?(/writing .* failed/)
  ensure
    FileUtils.rm_rf(folder) if folder
  end

  def plant_old_files(folder)
    File.write("#{folder}/notes.txt", "mine")
    (1..20).each do |index|
      Dir.mkdir("#{folder}/#{index}")
      File.open("#{folder}/#{index}/1.json.gz", "w") { _1.truncate(KEEP_BYTES / 10) }
    end
  end

  def bounded_flusher(folder, logger)
    VernierRs::Flusher.new(VernierRs::Collector.new(:custom),
                           interval: 0.01, keep_bytes: KEEP_BYTES, logger:,
                           pattern: "#{folder}/%{index}/%{pid}.json.gz")
  end

  def check_folder(folder)
    bytes = Dir["#{folder}/*/*"].sum { File.size?(_1).to_i }
    raise "the folder has #{bytes} bytes" unless bytes.between?(KEEP_BYTES / 2, KEEP_BYTES)
    raise "another file was removed" unless File.exist?("#{folder}/notes.txt")
  end
end
