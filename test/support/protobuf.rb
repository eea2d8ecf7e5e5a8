# frozen_string_literal: true

# Reads and writes protocol buffers, with none of the gem's code.
module Protobuf
  class << self
    # Each pair is a field's number and an Integer, a String or more pairs.
    def encode(pairs)
      pairs.map do |field, value|
        next [field << 3, value].map { varint_of(_1) }.join if value.is_a?(Integer)

        bytes = value.is_a?(Array) ? encode(value) : value.b
        [(field << 3) | 2, bytes.size].map { varint_of(_1) }.join + bytes
      end.join
    end

    def varint_of(number)
      *low, top = number.digits(128)
      [*low.map { _1 | 128 }, top].pack("C*")
    end

    # By field number, its values: Integers and Strings.
    def fields(bytes)
      input = StringIO.new(bytes)
      fields = Hash.new { |all, number| all[number] = [] }
      until input.eof?
        number, type = varint(input).divmod(8)
        fields[number] << (type.zero? ? varint(input) : delimited(input, type))
      end
      fields
    end

    # A repeated number, packed or not.
    def numbers(values)
      values.flat_map do |value|
        next value if value.is_a?(Integer)

        input = StringIO.new(value)
        [].tap { |numbers| numbers << varint(input) until input.eof? }
      end
    end

    private

    def delimited(input, type)
      raise "wire type #{type}" unless type == 2

      length = varint(input)
      input.read(length).tap do |bytes|
        raise "a field is cut short" unless bytes.bytesize == length
      end
    end

    def varint(input)
      byte = input.readbyte
      byte < 128 ? byte : (byte - 128) | (varint(input) << 7)
    end
  end
end
