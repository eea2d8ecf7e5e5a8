# frozen_string_literal: true

require "tsort"

# Which modules of a Rust crate name which others. A module is its file's path, as in "vm/gc".
class RustImports
  # A path, which may end in a nested list of paths.
  PATH = /(?<![\w:])(?:\w+::)+(?:\w+|(?<list>\{(?:[^{}]|\g<list>)*\}))/

  def initialize(source_folder)
    @sources = Dir.glob("**/*.rs", base: source_folder).to_h do |file|
      code = File.read("#{source_folder}/#{file}", encoding: "UTF-8").gsub(%r{//.*}, "")
      [file.sub(%r{(/mod)?\.rs\z}, ""), code.sub(/^#\[cfg\(test\)\]\nmod \w+ \{.*/m, "")]
    end
  end

  def cycles_among_files(folder)
    cycles { |name| name if "#{name}/".start_with?("#{folder}/") }
  end

  # Among the crate's top-level modules.
  def cycles_among_modules = cycles { |name| name[/\w+/] }

  private

  # The block gives a module's node in the graph, or nil to leave the module out.
  def cycles(&node_of)
    edges = @sources.keys.group_by(&node_of).except(nil).transform_values do |names|
      names.flat_map { imports(_1) }.filter_map(&node_of)
    end
    each_import = ->(node, &block) { edges[node].each(&block) }
    TSort.strongly_connected_components(edges.method(:each_key), each_import)
         .reject(&:one?).map(&:sort)
  end

  def imports(name)
    paths = @sources[name].enum_for(:scan, PATH).flat_map { expand(Regexp.last_match(0)) }
    paths.filter_map { resolve(name, _1.split("::")) }
  end

  # Turns "a::{b, c::{d}}" into "a::b" and "a::c::d", from the inside out.
  def expand(tree)
    tree = tree.gsub(/ as \w+|\s/, "")
    nil while tree.gsub!(/([\w:]*)\{([^{}]*)\}/) do
      prefix, list = Regexp.last_match.captures
      list.split(",").map { prefix + _1 }.join(",")
    end
    tree.split(",")
  end

  # The innermost module on the path that has a file.
  def resolve(from, path)
    place = from.split("/")
    path.each do |part|
      case part
      when "crate" then place = []
      when "super" then place.pop
      else @sources.key?([*place, part].join("/")) ? place << part : break
      end
    end
    place.join("/") unless place.empty?
  end
end
