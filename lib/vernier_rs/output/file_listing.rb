# frozen_string_literal: true

module VernierRs
  module Output
    # The application's source files, with the main thread's share beside each line.
    class FileListing < Base
      # The weight with a line as the leaf, and with it anywhere on the stack.
      SamplesByLocation = Data.define(:self, :total)

      ENTITIES = {
        "&" => "&amp;", "<" => "&lt;", ">" => "&gt;", '"' => "&quot;", "'" => "&#39;"
      }.freeze
      private_constant :ENTITIES

      # By file, and then by line.
      def samples_by_file
        @samples_by_file ||= ranked(:frame).group_by { |row| row[:file] }.transform_values do |rows|
          rows.to_h { |row| [row[:line], SamplesByLocation.new(row[:self], row[:total])] }
        end
      end

      def total = @total ||= samples_by_file.each_value.sum { |lines| own_weight(lines) }

      def output(template: nil) = template == "html" ? html : text

      private

      def own_weight(lines) = lines.each_value.sum(&:self)

      def percent(weight) = format("%5.1f%%", 100.0 * weight / total)

      def listed_files
        samples_by_file.select do |file, lines|
          !file.empty? && !file.start_with?("gem:", "rubylib:", "<") &&
            lines.each_value.sum(&:total) > total / 100.0
        end
      end

      def text
        rule = "#{"=" * 80}\n"
        parts = listed_files.sort.map do |file, lines|
          "#{printable(file)}\n#{"-" * 80}\n#{listing(file, lines)}"
        end
        ["", *parts, ""].join(rule)
      end

      def html
        parts = listed_files.sort_by { |_, lines| -own_weight(lines) }.map do |file, lines|
          "#{percent(own_weight(lines))}   <details " \
            "style=\"display:inline-block;vertical-align:top;\">" \
            "<summary>#{escape(printable(file))}</summary>\n" \
            "#{escape(listing(file, lines))}</details>\n"
        end
        "<pre>  SELF     FILE\n#{parts.join}</pre>"
      end

      def escape(text) = text.gsub(/[&<>"']/, ENTITIES)

      # Without the file, it has the lines that were sampled.
      def listing(file, lines)
        source = source_of(file) || lines.keys.sort.to_h { |number| [number, "(source not found)"] }
        rows = source.map do |number, code|
          shares = lines[number]&.then { |weights| [percent(weights.total), percent(weights.self)] }
          format("%6s | %6s | %4d  %s\n", *(shares || ["", ""]), number, printable(code))
        end
        " TOTAL |  SELF  | LINE SOURCE\n#{rows.join}"
      end

      def source_of(file)
        return if file.include?("\0") || !File.file?(file) || !File.readable?(file)

        File.foreach(file, chomp: true, mode: "rb").with_index(1)
            .to_h { |code, at| [at, code.gsub("\t", "    ")] }
      end
    end
  end
end
