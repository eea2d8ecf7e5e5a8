# frozen_string_literal: true

module VernierRs
  module Hooks
    class ActiveSupport
      # Takes the values out of a statement. Without prepared statements, binds are written into its
      # text.
      module Sql
        LONGEST = 8192

        # A string that never ends takes the rest with it.
        PLAIN_STRING = /'(?>[^']+|'')*+(?:'|\z)/n
        ESCAPED_STRING = /'(?>[^'\\]+|''|\\.?)*+(?:'|\z)/mn
        DOUBLE_QUOTED = /"(?>[^"\\]+|""|\\.?)*+(?:"|\z)/mn
        DOLLAR_QUOTED = /\$(?<tag>[a-z_]\w*|)\$.*?(?:\$\k<tag>\$|\z)/imn
        NUMBER = /(?<![\w$?\x80-\xff])(?:0x\h+|\d+(?:\.\d+)?(?:e[+-]?\d+)?)/in
        COMMENT = %r{/\*.*?\*/|--[^\n]*}mn
        MYSQL_COMMENT = %r{/\*.*?\*/|(?:--(?=\s)|\#)[^\n]*}mn

        STRING = /\b[eE]#{ESCAPED_STRING}|#{PLAIN_STRING}|#{DOLLAR_QUOTED}/n
        STANDARD = /(?<kept>"[^"]*"|`[^`]*`|#{COMMENT})|#{STRING}|#{NUMBER}/n
        MYSQL = /(?<kept>`[^`]*`|#{MYSQL_COMMENT})|#{ESCAPED_STRING}|#{DOUBLE_QUOTED}|#{NUMBER}/n

        # An application makes the same few statements over and over.
        MOST_KNOWN = 256
        @known = {}

        def self.without_values(sql, connection)
          is_mysql = connection.respond_to?(:adapter_name) &&
                     connection.adapter_name.match?(/mysql|trilogy/i)
          key = [sql.byteslice(0, LONGEST), is_mysql]
          @known.clear if @known.size >= MOST_KNOWN
          @known[key] ||= scrub(*key).freeze
        end

        private_class_method def self.scrub(sql, is_mysql)
          text = sql.b.gsub(is_mysql ? MYSQL : STANDARD) { Regexp.last_match(:kept) || "?" }
          text.gsub(/\((?:(?:\?|\$\d+), *)++(?:\?|\$\d+)\)/n, "(?, ...)")
              .force_encoding(sql.encoding)
        end
      end
      private_constant :Sql
    end
  end
end
