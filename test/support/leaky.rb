# frozen_string_literal: true

require "fiddle"

# Builds and calls leaky.c.
class Leaky
  # Only glibc has it.
  RTLD_DEEPBIND = 8

  # Returns the library's path.
  def self.build(folder, *flags, name: "libleaky.so")
    File.join(folder, name).tap do |library|
      system("cc", "-O1", "-w", "-shared", "-fPIC", "-fno-builtin", "-pthread", *flags,
             "#{__dir__}/leaky.c", "-o", library, "-ldl", exception: true)
    end
  end

  def initialize(path, flags = 0)
    @handle = Fiddle::Handle.new(path, Fiddle::RTLD_LAZY | flags)
  end

  def call(name, times = 0, size = 0, gvl: true)
    Fiddle::Function.new(@handle[name.to_s], [Fiddle::TYPE_LONG] * 2, Fiddle::TYPE_LONG,
                         need_gvl: gvl).call(times, size)
  end

  def close = @handle.close
end
