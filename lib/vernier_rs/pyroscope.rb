# frozen_string_literal: true

require_relative "../vernier_rs"

# Or the first of its parts would autoload this file again.
class VernierRs::Pyroscope; end # rubocop:disable Lint/EmptyClass, Style/ClassAndModuleChildren

require_relative "pyroscope/endpoint"
require_relative "storage/built_in_sink"

module VernierRs
  # Pushes results to Grafana Pyroscope. Give it to a Flusher as +on_flush+.
  class Pyroscope
    include BuiltInSink

    TAG_NAME = /\A(?!__|(?:service_name|state)\z)[A-Za-z_]\w{0,1023}\z/
    # The server allows a series 30 labels, and the samples need some.
    MOST_TAGS = 20
    LONGEST_VALUE = 2048
    # The label whose value a process shares with its forks. They never push the same millisecond.
    INSTANCE = "vernier_rs_instance"
    private_constant :INSTANCE, :TAG_NAME, :MOST_TAGS, :LONGEST_VALUE

    # A user and a password in the +url+ are sent as basic authentication. For a tenant, give
    # <tt>headers: {"X-Scope-OrgID" => tenant}</tt>.
    def initialize(url:, app:, tags: {}, headers: {})
      @endpoint = Endpoint.new(url, headers)
      tags = Check.table(:tags, tags)
      Check.refuse(:tags, tags, "at most #{MOST_TAGS} pairs") if tags.size > MOST_TAGS
      tags = { INSTANCE => Native.pyroscope_instance, **tags.transform_keys(&:to_s) }
      @tags = tags.compact.to_h { |name, value| [tag_name(name), tag_value(:tags, value)] }
      @tags["service_name"] = tag_value(:app, app)
    end

    # Raises an Error if the server doesn't take the result, after a few tries.
    def call(result)
      Check.refuse(:result, result, "a Result") unless result.is_a?(Result)
      tags = { "release" => Release.clean(result.meta[:release]), **@tags }.compact
      @endpoint.post(Native.pyroscope_requests(result, tags.to_a))
      nil
    end

    def to_s = "pushing to #{@endpoint}"

    def inspect = "#<#{self.class} #{@endpoint}>"

    private

    def tag_name(name)
      return name.to_s if name.to_s.b.match?(TAG_NAME)

      Check.refuse(:tags, name,
                   "named with letters, digits and _, and not service_name, state or __anything")
    end

    def tag_value(option, value)
      text = value.to_s.encode("UTF-8", invalid: :replace, undef: :replace).scrub
      if text.bytesize.between?(1, LONGEST_VALUE)
        text
      else
        Check.refuse(option, value, "of 1 to #{LONGEST_VALUE} bytes")
      end
    end
  end
end
