# frozen_string_literal: true

require "tmpdir"

module Bench
  # Debian's RuboCop, RSpec and Asciidoctor, each run as a command of a Trial.
  module RealTools
    SPEC = <<~RUBY
      require "rainbow"
      RSpec.describe Rainbow do
        Rainbow::X11ColorNames::NAMES.each_key do |name|
          it("has \#{name}") { expect(Rainbow.new.wrap("text").color(name)).to include("text") }
        end
      end
    RUBY

    class << self
      # Checks files of Redmine's.
      def rubocop(trial, *files)
        paths = files.map { File.join(ENV.fetch("REDMINE"), _1) }
        trial.command("rubocop", "--force-default-config", "--cache", "false", *paths,
                      err: File::NULL)
      end

      # A short suite, after the Ruby code of +helper+.
      def rspec(trial, helper: "")
        Dir.mktmpdir do |folder|
          File.write("#{folder}/colors_spec.rb", "#{helper}\n#{SPEC}")
          trial.command("rspec", "colors_spec.rb", chdir: folder)
        end
      end

      # Converts Asciidoctor's own reference of its syntax, so many times.
      def asciidoctor(trial, times)
        home = Gem::Specification.find_by_name("asciidoctor").full_gem_path
        trial.command("asciidoctor", "-q", "-o", "-",
                      *["#{home}/data/reference/syntax.adoc"] * times)
      end
    end
  end
end
