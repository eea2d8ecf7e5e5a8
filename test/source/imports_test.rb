# frozen_string_literal: true

require "minitest/autorun"
require "tmpdir"
require_relative "../support/rust_imports"

class ImportsTest < Minitest::Test
  ROOT = File.expand_path("../..", __dir__)

  # Each crate's source folder, and the folders in it whose files must import one way.
  CRATES = { "ext/vernier_rs/src" => %w[sampler], "src" => %w[format report] }.freeze

  CRATES.each do |crate, folders|
    folders.each do |folder|
      define_method(:"test_the_files_of_#{crate}/#{folder}_import_one_way") do
        assert_empty RustImports.new("#{ROOT}/#{crate}").cycles_among_files(folder)
      end
    end
  end

  def test_each_crates_modules_import_one_way
    CRATES.each_key { assert_empty RustImports.new("#{ROOT}/#{_1}").cycles_among_modules }
  end

  def test_a_cycle_is_found_through_each_kind_of_path_but_not_through_comments_or_tests
    sources = {
      "top/mod.rs" => "mod a;\npub use a::A;",
      "top/a.rs" => "use super::{\n    b::{self, B},\n    d,\n};",
      "top/b.rs" => "fn f() { crate::top::c::g() }",
      "top/c.rs" => "use super::A;\nuse crate::other::O;",
      "top/d.rs" => "/// [`super::a`]\n#[cfg(test)]\nmod tests {\n    use crate::top::a;\n}",
      "other.rs" => "use crate::top::d;"
    }
    Dir.mktmpdir do |crate|
      Dir.mkdir("#{crate}/top")
      sources.each { |name, text| File.write("#{crate}/#{name}", text) }
      imports = RustImports.new(crate)

      assert_equal [%w[top top/a top/b top/c]], imports.cycles_among_files("top")
      assert_equal [%w[other top]], imports.cycles_among_modules
    end
  end
end
