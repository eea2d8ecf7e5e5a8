# Gems from Debian's packages. bin/toolchain.sh sources this file, and uses it wherever there is apt.
#
# The machines that run .ci/run reach Debian's archive and conda-forge, but not RubyGems, so they
# can't run `bundle install`. The packages are unpacked into .tools/gems, and never installed.
# The patches below change only those copies. Nobody who uses Bundler needs any of this.

# from_debian NAME SUITE PACKAGE...: unpacks the gems into .tools/gems/NAME, if they aren't there.
from_debian() {
  local folder=$TOOLS/gems/$1 suite=$2
  shift 2
  [[ -e $folder/.complete && $(<"$folder/.complete") == "$*" ]] && return
  echo "Unpacking $* into $folder" >&2
  rm -rf "$folder"
  "$CHECKOUT/.ci/debian-gems" "$suite" "$folder" "$@" >&2
  echo "$*" >"$folder/.complete"
}

# Debian's Ruby 3.3 for arm64, and an emulator to run it.
need_emulated_ruby() {
  has qemu-aarch64 || from_apt qemu-user
  ARCHITECTURE=arm64 from_debian arm64 trixie ruby3.3 libruby3.3 libc6 libgmp10 libcrypt1 zlib1g libgcc-s1
  ln -sfn usr/lib "$TOOLS/gems/arm64/lib"
}

# The Gemfile's frameworks, and Rack 2 beside Rack 3. test/support/frameworks.rb finds them.
debian_frameworks() {
  from_debian rack2 bookworm ruby-rack
  from_debian rails trixie ruby-{rack,activesupport,activejob,globalid,concurrent,connection-pool,i18n,tzinfo,sidekiq,redis-client} \
    ruby-{activemodel,activerecord}
  # Debian 13 has only async 1, which isn't a fiber scheduler at heart.
  from_debian async forky ruby-{async,io-event,console,fiber-annotation,fiber-local,fiber-storage}
}

# The gems of examples/shop. Debian builds them for Ruby 3.3, so the shop runs on that.
debian_shop() {
  from_conda ruby-3.3.6 ruby=3.3.6
  from_debian shop trixie puma racc ruby-{actionpack,actionview,activemodel,activerecord,activesupport,builder} \
    ruby-{concurrent,connection-pool,crass,erubi,i18n,loofah,method-source,mini-portile2,nio4r,nokogiri,pkg-config} \
    ruby-{rack,rack-session,rack-test,rackup,rails-dom-testing,rails-html-sanitizer,railties,redis-client,sidekiq} \
    ruby-{sqlite3,thor,tzinfo,useragent,webrick,zeitwerk}
  local shop=$TOOLS/gems/shop/usr machine
  machine=$(uname -m)-linux
  # Debian has other names for Ruby's library and for the platform.
  mkdir -p "$shop/links"
  ln -sfn "$TOOLS/ruby-3.3.6/lib/libruby.so.3.3" "$shop/links/libruby-3.3.so.3.3"
  local built=$shop/lib/$machine-gnu/rubygems-integration/3.3.0
  ln -sfn "$machine-gnu" "$built/extensions/$machine"
  sed -i '1s|.*|#!/usr/bin/env ruby|' "$shop"/bin/{puma,sidekiq}
  # nio4r's extension needs a newer glibc, so its Ruby selector stands in. That reads as many bytes
  # of its wake-up pipe as stat reports, which on Linux is none, and would then spin for ever.
  sed -i 's/@wakeup.read(@wakeup.stat.size)/@wakeup.read_nonblock(65_536, exception: false)/' \
    "$built"/gems/nio4r-*/lib/nio/selector.rb
  # Puma 6.6 can hang on SIGTERM, with or without a profiler: it closes a pipe while its trap is
  # still writing there (puma/puma#3677). That end is left to the garbage collector.
  sed -i 's/\[@check, @notify\].each/[@check].each/' "$built"/gems/puma-*/lib/puma/server.rb
  export PATH=$shop/bin:$PATH LD_LIBRARY_PATH=$shop/links${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} NIO4R_PURE=true
  export GEM_PATH=$built:$shop/share/rubygems-integration/all:$(ruby -e 'print Gem.path.join(":")')
  export RUBYLIB=$shop/lib/ruby/vendor_ruby:$shop/lib/$machine-gnu/ruby/vendor_ruby/3.3.0${RUBYLIB:+:$RUBYLIB}
}
