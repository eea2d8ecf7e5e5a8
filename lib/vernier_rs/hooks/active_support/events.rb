# frozen_string_literal: true

module VernierRs
  module Hooks
    class ActiveSupport
      # What is kept of each notification. A payload can hold anything, so only the fields named
      # here are read.
      module Events
        CACHE = %w[read read_multi generate fetch_hit write write_multi increment decrement delete
                   delete_multi delete_matched exist?].freeze
        JOB = %w[enqueue enqueue_at enqueue_retry perform_start perform retry_stopped
                 discard].freeze

        # The first field labels the marker. The extension takes the values out of +sql+.
        FIELDS = {
          "sql.active_record" => %i[sql name cached row_count],
          "instantiation.active_record" => %i[class_name record_count],
          "transaction.active_record" => %i[outcome],
          "start_processing.action_controller" => %i[path controller action method format],
          "process_action.action_controller" => %i[path controller action method format status],
          "process_middleware.action_dispatch" => %i[middleware],
          "process.action_mailer" => %i[mailer action],
          "deliver.action_mailer" => %i[mailer],
          "load_config_initializer.railties" => %i[initializer],
          "render_collection.action_view" => %i[identifier count],
          **%w[template partial layout].to_h { ["render_#{_1}.action_view", %i[identifier]] },
          **CACHE.to_h { ["cache_#{_1}.active_support", %i[key store hit super_operation]] },
          **JOB.to_h { ["#{_1}.active_job", %i[job queue]] }
        }.freeze

        NONE = [].freeze
        FORMAT = "(.:format)"

        # The notifications that have a field which isn't kept as it is.
        DERIVED = FIELDS.select { |_, fields| fields.intersect?(%i[path job key]) }.freeze

        class << self
          def derive(fields, payload) = fields.to_h { |field| [field, read(field, payload)] }

          def schemas = FIELDS.map { |name, fields| schema(name, fields) }

          def schema(name, fields)
            label = "{marker.data.#{fields.first}}"
            data = fields.map { |key| { key:, label: key, format: "string", searchable: true } }
            { name:, display: %w[marker-chart marker-table], chartLabel: label, tableLabel: label,
              data: }
          end

          private

          def read(field, payload) # rubocop:disable Metrics/CyclomaticComplexity
            value = payload[field]
            case field
            when :path then route(payload[:request], value)
            when :format then value if value in Symbol | "*/*"
            when :key then masked_key(value)
            when :job then value&.class&.name
            when :queue then payload[:job]&.queue_name
            else value
            end
          end

          # A request that has no pattern, as before Rails 7.1, is known by its action alone.
          def route(request, path)
            return path && Native.mask_path(path.to_s.b[/[^?]*/]) unless request

            pattern = request.route_uri_pattern if request.respond_to?(:route_uri_pattern)
            pattern && (Native.mask_path(request.script_name.to_s) + pattern.delete_suffix(FORMAT))
          end

          # The keys of cache_write_multi come with their values. An Array may be the parts of one
          # key, of which only the first is likely to be a name.
          def masked_key(key)
            case key
            when String, Symbol then Native.mask_key(key.to_s)
            when Hash then masked_key(key.keys)
            when Array then [masked_key(key.first), *("..." if key.size > 1)].compact
            else key && "?"
            end
          end
        end
      end
      private_constant :Events
    end
  end
end
