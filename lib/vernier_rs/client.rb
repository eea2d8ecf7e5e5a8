# frozen_string_literal: true

require_relative "client/attachment"
require_relative "client/doorbells"

module VernierRs
  # Finds the listening processes, for the commands that ask them things.
  module Client
    HOW_TO_LISTEN = "start it with `ruby -r vernier_rs/listen`, or require that, " \
                    "or set config.vernier_rs.listen = true"

    # A dump that needs a copy of a large process may take some seconds.
    DUMP_TIMEOUT = 15

    # A listening process. +description+ is its JSON.
    Target = Data.define(:pid, :parent, :path, :description) do
      def attach(command, recording = {}, &) = Attachment.open(pid, path, command, recording, &)

      # The JSON that the extension's reports take.
      def answer(process = description, dump = nil)
        %({"process":#{process}#{%(,"dump":#{dump}) if dump}})
      end

      def dump
        attach(:dump) do |attachment|
          found = nil
          attachment.each_reply(timeout: DUMP_TIMEOUT) { |_, bytes| found = bytes }
          answer(attachment.process, found)
        end
      end
    end

    class << self
      # All that answer. The block gets the Error of each that doesn't.
      def all(&) = in_parallel(sockets, ->((pid, paths)) { describe(pid, paths) }, &).compact

      def find(pid) = describe(pid, sockets(pid).fetch(pid, [])) || raise(Error, why_not(pid))

      # That process if it listens, and then its descendants that do.
      def family(pid, &)
        others = all(&)
        members = others.select { _1.pid == pid }
        parents = [pid]
        while (children = (others - members).select { parents.include?(_1.parent) }).any?
          members.concat(children.sort_by(&:pid))
          parents = children.map(&:pid)
        end
        members.any? ? members : [find(pid)]
      end

      # What +work+ gives for each item, where it didn't raise an Error. The block gets those.
      def in_parallel(items, work, &)
        threads = items.map do |item|
          Thread.new do
            work.call(item)
          rescue Error => e
            e
          end
        end
        failures, values = threads.map(&:value).partition { _1.is_a?(Error) }
        failures.each(&)
        values
      end

      private

      # The paths, by pid. A stale socket may have the same name as a live one in another folder.
      def sockets(wanted_pid = nil)
        Doorbells.ring(wanted_pid)
        paths = Native.socket_folders.flat_map do |folder|
          names = Dir.glob("*.sock", base: folder).map(&:b).grep(/\A\d{1,9}\.sock\z/)
          names.map { File.join(folder, _1) }
        end
        paths.group_by { File.basename(_1).to_i }
      end

      # A socket that is left from a dead process refuses, even if its id is in use again.
      def describe(pid, paths)
        paths.each do |path|
          description = Attachment.open(pid, path, :describe, &:process)
          return Target.new(pid, Native.parse_json(description)[:parent], path, description)
        rescue Attachment::Stale
          remove_if_dead(path) unless alive?(pid)
        end
        nil
      end

      # The id may be a living process's in another container, which is making its socket just now.
      # A listener holds a shared lock on the folder for that.
      def remove_if_dead(path)
        File.open(File.dirname(path)) do |folder|
          File.unlink(path) if folder.flock(File::LOCK_EX | File::LOCK_NB) && refuses?(path)
        end
      rescue SystemCallError
        nil
      end

      def refuses?(path)
        Socket.open(:UNIX, :STREAM) { _1.connect_nonblock(Socket.sockaddr_un(path)) }
        false
      rescue Errno::ECONNREFUSED
        File.socket?(path)
      end

      def alive?(pid)
        Process.kill(0, pid)
      rescue Errno::EPERM
        true
      rescue Errno::ESRCH
        false
      end

      def why_not(pid)
        unless alive?(pid)
          return "there is no process #{pid}; `vernier-rs ps` lists those that listen"
        end

        "process #{pid} isn't listening in #{Native.socket_folders.first}: #{HOW_TO_LISTEN}"
      end
    end
  end
  private_constant :Client
end
