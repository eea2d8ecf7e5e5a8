# frozen_string_literal: true

require_relative "../check"
require_relative "../destination"

module VernierRs
  # The part of Result that puts it in a format.
  class Result
    # Writes to a path or an IO. Without +format+, a path's extension decides, and an IO gets
    # "firefox". A path that ends in ".gz" is gzipped.
    def write(out:, format: nil) = save(Destination.for(out, format))

    # The profile for https://profiler.firefox.com, as JSON.
    def to_firefox(gzip: false) = profile.render("firefox", annotations, gzip)
    alias to_gecko to_firefox

    # For Chrome's DevTools and speedscope.
    def to_cpuprofile = profile.render("cpuprofile", annotations, false)

    # Gzipped, as pprof always is.
    def to_pprof = profile.render("pprof", annotations, true)

    def to_collapsed = profile.render("collapsed", annotations, false)

    def to_html = profile.render("html", annotations, false)

    def to_markdown(top_n: 20, lines_per_file: 5)
      profile.markdown(annotations, Check.count(:top_n, top_n, 0..1_000_000, "rows"),
                       Check.count(:lines_per_file, lines_per_file, 0..1_000_000, "lines"))
    end

    private

    def save(destination)
      destination.write(profile, annotations)
      self
    rescue StandardError => e
      raise Error.new("can't write the profile to #{destination}: #{e.message}", result: self)
    end

    def publish(name, expired, format, gzip)
      profile.publish(name, expired, format.name, annotations, gzip)
    end

    # What <tt>vernier-rs view</tt> prints.
    def report(**options) = profile.view(annotations, options)
  end
end
