# frozen_string_literal: true

require "json"

# The licences of the crates that are compiled into the extension, from the crates' own files.
module Notices
  FILE = "THIRD-PARTY-NOTICES.txt"
  PREFACE = "The libraries in this gem contain Rust's standard library " \
            "(copyright The Rust Project Contributors, under\n" \
            "the MIT licence or the Apache License 2.0, both of which are reproduced below), " \
            "and these crates.\n"

  class << self
    def text = [PREFACE, *crates.map { |crate| notice(crate) }].join("\n#{"=" * 79}\n")

    private

    # Macros and build scripts leave no code of their own in the binary.
    def crates
      linked = cargo(*%w[tree --package vernier_rs --edges normal,no-proc-macro --prefix none])
               .scan(/^(\S+) v(\S+)/)
      host = cargo("-vV")[/^host: (\S+)/, 1]
      all = JSON.parse(cargo(*%w[metadata --format-version 1 --filter-platform], host))
                .fetch("packages")
      all.select { |crate| crate["source"] && linked.include?(crate.values_at("name", "version")) }
    end

    def notice(crate)
      folder = File.dirname(crate["manifest_path"])
      names = Dir.children(folder).grep(/\A(un)?licen[cs]e|\Acopy(ing|right)|\Anotice/i).sort
      texts = names.map { File.join(folder, _1) }.select { File.file?(_1) }
                   .map { File.read(_1, encoding: "UTF-8") }
      if texts.empty?
        texts << "The crate has no licence file. Its authors: #{crate["authors"].join(", ")}\n"
      end
      heading = "#{crate["name"]} #{crate["version"]} (#{crate["license"]})\n" \
                "#{crate["repository"]}\n"
      [heading, *texts].join("\n")
    end

    def cargo(*arguments)
      output = IO.popen(["cargo", "--locked", *arguments], external_encoding: "UTF-8", &:read)
      Process.last_status.success? ? output : abort("cargo #{arguments.first} failed")
    end
  end
end
