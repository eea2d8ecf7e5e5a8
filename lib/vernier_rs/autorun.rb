# frozen_string_literal: true

require_relative "../vernier_rs"
require_relative "terminal"

module VernierRs
  # Profiles the whole program: <tt>ruby -r vernier_rs/autorun script.rb</tt>. The VERNIER_*
  # variables give the options.
  class Autorun
    # Set to the first profiled process's id, for the Ruby programs that it starts.
    OWNER = "VERNIER_RS_OUTPUT_OWNER"

    def start
      @pid = Process.pid
      @path = output_path
      @collector = Collector.new(:wall, options)
      @collector.start
    rescue ArgumentError, Error => e
      abort "vernier_rs: #{name_the_variable(e.message)}"
    end

    def stop
      return unless @pid == Process.pid

      result = @collector.stop
      report("\n#{result.__send__(:report, top: 10, **Terminal.describe(STDERR))}\nOpen #{@path} at https://profiler.firefox.com") unless quiet?
    rescue Error => e
      report("vernier_rs: #{e.message}")
    end

    private

    def setting(name) = ENV.fetch("VERNIER_#{name.upcase}", "").then { |value| value unless value.empty? }

    def quiet? = !["0", "false", "no", nil].include?(setting(:quiet)&.downcase)

    def options
      numbers = %i[interval allocation_interval].to_h { |name| [name, number(setting(name))] }
      { out: @path, sampling: setting(:sampling), format: setting(:format), **numbers }
    end

    # Anything else is left for Options to refuse.
    def number(text) = Integer(text, 10, exception: false) || Float(text, exception: false) || text

    def output_path
      named = setting(:output)
      name = named ? own(named) : "profile-#{Time.now.strftime("%Y%m%d-%H%M%S")}-#{@pid}.vernier.json.gz"
      File.absolute_path(name, setting(:output_dir))
    end

    # Through RUBYOPT, child processes are profiled too. Each puts its id in the file's name.
    def own(path)
      return path unless ENV.fetch("RUBYOPT", "").include?("vernier_rs/autorun")
      return path if (ENV[OWNER] ||= @pid.to_s) == @pid.to_s

      path.sub(/(\.json)?(\.gz)?\z/) { |extension| "-#{@pid}#{extension}" }
    end

    def name_the_variable(message)
      message.sub(/\A\w+(?= must be)/) do |option|
        option = setting(:output) ? "output" : "output_dir" if option == "out"
        "VERNIER_#{option.upcase}"
      end
    end

    # The program may have closed or replaced $stderr.
    def report(text)
      STDERR.puts(text) # rubocop:disable Style/GlobalStdStream, Style/StderrPuts
    rescue IOError, SystemCallError
      nil
    end

    autorun = new
    autorun.start
    at_exit { autorun.stop }
  end
  private_constant :Autorun
end
