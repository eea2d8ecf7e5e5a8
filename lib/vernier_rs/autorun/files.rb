# frozen_string_literal: true

require_relative "../storage/destination"
require_relative "../storage/series"

module VernierRs
  module Autorun
    # Names a process's profiles, so that none overwrites another.
    #
    # The first process owns the name that was asked for, and its latest profile has it. Any other
    # profile has its process's id in its name.
    class Files
      # Passes the owner's id and the name to the Ruby programs that the owner starts or becomes.
      CLAIM = "VERNIER_RS_CLAIM"

      attr_reader :folder, :format

      def initialize(settings)
        @named = settings.text(:output)&.then do |name|
          File.absolute_path(name, settings.text(:output_dir))
        end
        @folder =
          settings.text(:output_dir)&.then { |folder| File.absolute_path(folder) } || default_folder
        @format = settings.options[:format]&.then { |name| Format.named(name) }
        @owner = Process.pid
        @written = @last = nil
      rescue SystemCallError => e
        raise ArgumentError, e.message
      end

      def check
        Destination.for(@named || default_name)
      rescue OptionError => e
        raise e.renamed(@named ? :output : :output_dir)
      end

      # The names of a flushed profile's periods.
      def pattern
        return default_name("%{isotime}-%{pid}") unless @named
        return @named if Series.varies?(@named)

        with_suffix(@named, pattern? ? "%{index}" : "%{pid}-%{index}")
      end

      def pattern? = !@named.nil? && Series.pattern?(@named)

      # Whether the files have fallen back to the temporary folder, which other users may share.
      def private? = @named.nil? && @folder == temporary_folder

      # A folder beside the profile, for its periods until they are merged.
      def parts_folder = unused("#{@named && !special? ? @named : default_name}.parts")

      # Finds out who owns the name, and takes it if nobody does.
      def claim
        return unless @named

        owner, path = ENV.fetch(CLAIM, "").b.split(":", 2)
        return take_over unless path == @named.b

        @owner = owner.to_i
        @written = owner?
      end

      # For a daemon, which goes on where the owner left off.
      def take_over
        @owner = Process.pid
        ENV[CLAIM] = "#{@owner}:#{@named}" if @named
      end

      def owner? = @owner == Process.pid

      # Gives the name up. A child that outlives `vernier-rs run` must, since that writes the file.
      def disown = @owner = nil

      # Writes the result, and returns where. With +replacing+, it supersedes the last file written.
      def write(result, replacing: false)
        path = (@last if replacing) || vacated_name
        result.write(out: path, format:) if path
        path ||= Destination::NewFile.new(new_name, format, is_private: private?).save(result)
        @written = true
        @last = path
      end

      # The fallback after #write has failed. Returns where the result went.
      def write_elsewhere(result)
        name = "profile-#{result.started_at}-#{Process.pid}.vernier.json.gz"
        path = File.join(temporary_folder, name)
        Destination::NewFile.new(path, nil, is_private: true).save(result)
      end

      private

      def default_folder = File.writable?(".") ? Dir.pwd : temporary_folder

      def temporary_folder
        File.absolute_path([ENV.fetch("TMPDIR", "")].find { File.writable?(_1) } || "/tmp")
      end

      def new_name = @named.nil? || special? ? default_name : with_suffix(@named, Process.pid)

      # The name that was asked for, with this process's last profile moved aside. Nil for any
      # process but its owner.
      def vacated_name
        return unless @named && owner?

        if @written && !special? && File.exist?(@named)
          File.rename(@named, unused(with_suffix(@named, Process.pid)))
        end
        @named
      end

      def special? = Destination::Path.new(@named, format).special?

      def default_name(mark = "#{Time.now.strftime("%Y%m%d-%H%M%S")}-#{Process.pid}")
        File.join(@folder, "profile-#{mark}.vernier#{(format || Format::DEFAULT).extensions.first}")
      end

      def unused(path)
        (1..).lazy.map { _1 == 1 ? path : with_suffix(path, _1) }.find { !File.exist?(_1) }
      end

      def with_suffix(path, suffix)
        stem, extension = Format.split(path)
        "#{stem}-#{suffix}#{extension}"
      end
    end
  end
end
