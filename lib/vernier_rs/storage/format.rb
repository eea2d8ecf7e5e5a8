# frozen_string_literal: true

require_relative "../check"

module VernierRs
  # A file format. The first of its extensions is the one that a made-up file name gets.
  Format = Data.define(:name, :extensions) do
    def self.named(name)
      return name if name.is_a?(self)

      wanted = name.to_s == "md" ? "markdown" : name.to_s
      self::ALL.find { |format| format.name == wanted } ||
        Check.refuse(:format, name, "one of #{self::ALL.map(&:name).join(", ")}")
    end

    # Any format may have ".gz" after its extension.
    def self.for_path(path, default: self::DEFAULT)
      name = path.b.downcase.delete_suffix(".gz")
      found = self::ALL.find do |format|
        format.extensions.any? { name.end_with?(_1.delete_suffix(".gz")) }
      end
      found || default
    end

    # A path in two parts, of which the second is like ".vernier.json.gz".
    def self.split(path)
      path.b.partition(%r{(\.vernier)?(\.[^./]+)??(\.gz)?\z}in).first(2)
          .each { _1.force_encoding(path.encoding) }
    end

    def always_gzipped? = name == "pprof"

    def gzipped_at?(path) = always_gzipped? || path.b.downcase.end_with?(".gz")
  end

  Format::ALL = {
    "firefox" => %w[.json.gz], "cpuprofile" => %w[.cpuprofile], "markdown" => %w[.md .markdown],
    "pprof" => %w[.pb.gz .pprof], "collapsed" => %w[.collapsed .folded], "html" => %w[.html .htm]
  }.map { |name, extensions| Format.new(name, extensions.freeze) }.freeze
  Format::DEFAULT = Format::ALL.first
  private_constant :Format
end
