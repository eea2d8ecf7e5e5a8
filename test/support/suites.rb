# frozen_string_literal: true

# Runs small suites of RSpec's and Minitest's, in the test's folder.
module Suites
  RSPEC = ["-rrspec/core", "-e", "exit RSpec::Core::Runner.run(ARGV)", "--"].freeze

  # Each key is a path.
  def write_files(files)
    files.each do |name, source|
      FileUtils.mkdir_p(File.dirname(path(name)))
      File.write(path(name), source)
    end
  end

  def suite_env(load_path = %w[rails rspec].flat_map { Frameworks.load_path(_1) })
    { "RUBYLIB" => ["#{Programs::ROOT}/lib", *load_path].join(":") }
  end

  # Runs Ruby under the profiler, which writes suite.json.gz.
  def profile_suite(*arguments, flags: [], env: suite_env)
    vernier_rs("run", "--quiet", "--interval", "2ms", *flags, "-o", "suite.json.gz", "--",
               RbConfig.ruby, *arguments, env:)
  end

  def suite_report
    JSON.parse(succeeded(vernier_rs("view", "--tests", "--json", "suite.json.gz")).out)
  end

  def phases(report) = report["test_phases"].to_h { _1.values_at("phase", "time") }

  def factory_counts(report)
    report["factories"].to_h { [_1["name"], _1.values_at("count", "direct_count")] }
  end
end
