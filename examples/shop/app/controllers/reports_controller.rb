# frozen_string_literal: true

# The back office.
class ReportsController < ActionController::Base
  def export = render(plain: Report.new.build)

  # Shipping labels, a page each. It answers with how many bytes the printer will get.
  def labels
    pages = Array.new(40_000) { |number| "Parcel #{number}\n".ljust(4000) }
    render plain: "#{pages.sum(&:bytesize)}\n"
  end

  def disk
    names = %w[shop.sqlite3 rails.log archive.gz]
    render json: names.to_h { |name| [name, File.size?(File.join(Shop::DATA, name))] }
  end

  def archive = render(plain: "#{ArchiveJob.perform_async}\n", status: :accepted)
end
