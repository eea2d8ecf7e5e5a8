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

        # The notifications that have a field which isn't kept as it is.
        DERIVED = FIELDS.select do |name, fields|
          fields.intersect?(%i[path job]) || name.include?("_multi")
        end.freeze

        class << self
          def derive(fields, payload) = fields.to_h { |field| [field, read(field, payload)] }

          def schemas
            FIELDS.map do |name, fields|
              label = "{marker.data.#{fields.first}}"
              data = fields.map { |key| { key:, label: key, format: "string", searchable: true } }
              { name:, display: %w[marker-chart marker-table], chartLabel: label, tableLabel: label,
                data: }
            end
          end

          private

          # The keys of cache_write_multi come with their values.
          # rubocop:disable Metrics/CyclomaticComplexity, Metrics/PerceivedComplexity
          def read(field, payload)
            value = payload[field]
            case field
            when :path then value&.to_s&.b&.[](/[^?]*/)
            when :key then value.is_a?(Hash) ? value.keys : value
            when :job then value&.class&.name
            when :queue then payload[:job]&.queue_name
            else value
            end
          end
          # rubocop:enable Metrics/CyclomaticComplexity, Metrics/PerceivedComplexity
        end
      end
      private_constant :Events
    end
  end
end
