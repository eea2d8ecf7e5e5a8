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

# need_musl CPU: musl's headers and library for x86_64 or aarch64, in the version that Alpine has.
need_musl() {
  local -A architectures=([x86_64]=amd64 [aarch64]=arm64)
  ARCHITECTURE=${architectures[$1]} from_debian "musl-$1" trixie musl musl-dev
}

# The Gemfile's frameworks, and Rack 2 beside Rack 3. test/support/frameworks.rb finds them.
debian_frameworks() {
  from_debian rack2 bookworm ruby-rack
  from_debian rails trixie ruby-{rack,activesupport,activejob,globalid,concurrent,connection-pool,i18n,tzinfo,sidekiq,redis-client} \
    ruby-{activemodel,activerecord}
  from_debian rspec trixie ruby-{rspec-core,rspec-expectations,rspec-support,diff-lcs,factory-bot}
  # Debian 13 has only async 1, which isn't a fiber scheduler at heart.
  from_debian async forky ruby-{async,io-event,console,fiber-annotation,fiber-local,fiber-storage}
}

# What test/stacks/ needs beyond the shop's gems. test/support/stacks.rb finds them.
debian_stacks() {
  unpack_shop
  from_debian stacks trixie ruby-{sinatra,mustermann,rack-protection,ruby2-keywords,tilt} \
    ruby-{sequel,pg,activejob,globalid,delayed-job,delayed-job-active-record}
  # Debian 13 has no Grape.
  from_debian grape bookworm ruby-{grape,mustermann-grape,rack-accept} \
    ruby-dry-{types,configurable,container,core,equalizer,inflector,logic}
  for_any_ruby_33 stacks
  as_gem stacks sequel
  as_gem stacks pg
}

# for_any_ruby_33 NAME: Debian has its own name for Ruby's library, which is loaded already anyway.
for_any_ruby_33() {
  has patchelf || from_apt patchelf
  find "$TOOLS/gems/$1" -name '*.so' -type f -exec patchelf --remove-needed libruby-3.3.so.3.3 {} +
}

# as_gem NAME GEM: moves a library from vendor_ruby, where a report would take it for the
# application's code, to the folder that RubyGems would give it.
as_gem() {
  local usr=$TOOLS/gems/$1/usr lib
  [[ -e $usr/lib/ruby/vendor_ruby/$2.rb ]] || return 0
  lib=$usr/share/rubygems-integration/all/gems/$(basename "$usr"/share/*/*/specifications/"$2"-[0-9]*.gemspec .gemspec)/lib
  mkdir -p "$lib"
  mv "$usr/lib/ruby/vendor_ruby/$2"{,.rb} "$lib"
}

# The gems of examples/shop. Debian builds them for Ruby 3.3.
unpack_shop() {
  from_debian shop trixie puma racc ruby-{actionpack,actionview,activemodel,activerecord,activesupport,builder} \
    ruby-{concurrent,connection-pool,crass,erubi,i18n,loofah,method-source,mini-portile2,nio4r,nokogiri,pkg-config} \
    ruby-{rack,rack-session,rack-test,rackup,rails-dom-testing,rails-html-sanitizer,railties,redis-client,sidekiq} \
    ruby-{sqlite3,thor,tzinfo,useragent,webrick,zeitwerk}
  for_any_ruby_33 shop
  local shop=$TOOLS/gems/shop/usr machine
  machine=$(uname -m)-linux
  local built=$shop/lib/$machine-gnu/rubygems-integration/3.3.0
  # Debian has another name for the platform.
  ln -sfn "$machine-gnu" "$built/extensions/$machine"
  sed -i '1s|.*|#!/usr/bin/env ruby|' "$shop"/bin/{puma,sidekiq}
  # nio4r's extension needs a newer glibc, so its Ruby selector stands in. That reads as many bytes
  # of its wake-up pipe as stat reports, which on Linux is none, and would then spin for ever.
  sed -i 's/@wakeup.read(@wakeup.stat.size)/@wakeup.read_nonblock(65_536, exception: false)/' \
    "$built"/gems/nio4r-*/lib/nio/selector.rb
  # Puma 6.6 can hang on SIGTERM, with or without a profiler: it closes a pipe while its trap is
  # still writing there (puma/puma#3677). That end is left to the garbage collector.
  sed -i 's/\[@check, @notify\].each/[@check].each/' "$built"/gems/puma-*/lib/puma/server.rb
}

# Ruby 3.3, with the shop's gems where RubyGems finds them.
debian_shop() {
  from_conda ruby-3.3.6 ruby=3.3.6
  unpack_shop
  local shop=$TOOLS/gems/shop/usr native
  native=$shop/lib/$(uname -m)-linux-gnu
  export PATH=$shop/bin:$PATH NIO4R_PURE=true
  export GEM_PATH=$native/rubygems-integration/3.3.0:$shop/share/rubygems-integration/all:$(ruby -e 'print Gem.path.join(":")')
  export RUBYLIB=$shop/lib/ruby/vendor_ruby:$native/ruby/vendor_ruby/3.3.0${RUBYLIB:+:$RUBYLIB}
}

# The real programs of bench/remedies/, over the shop's gems: Redmine, RuboCop, RSpec and Asciidoctor.
unpack_programs() {
  from_debian programs trixie redmine rubocop rake libjs-{chart.js,jquery,jquery-ui,raphael} publicsuffix \
    ruby-{rails,actioncable,actionmailbox,actionmailer,actiontext,activejob,activestorage,globalid,rails-propshaft} \
    ruby-{actionpack-xml-parser,addressable,public-suffix,chunky-png,commonmarker,css-parser,csv,html-pipeline} \
    ruby-{htmlentities,jquery-rails,mail,marcel,mini-magick,mini-mime,net-ldap,rbpdf,rbpdf-font,roadie,roadie-rails,rotp,rouge} \
    ruby-{rqrcode,rqrcode-core,sanitize,task-list,websocket-driver,websocket-extensions,zip} \
    ruby-{ast,parallel,progressbar,rainbow,regexp-parser,rubocop-ast,unicode-display-width,whitequark-parser} \
    ruby-rspec{,-core,-expectations,-mocks,-support} ruby-diff-lcs asciidoctor ruby-{asciidoctor,bootsnap,msgpack}
  for_any_ruby_33 programs
  local usr=$TOOLS/gems/programs/usr machine name
  machine=$(uname -m)-linux
  ln -sfn "$machine-gnu" "$usr/lib/$machine-gnu/rubygems-integration/3.3.0/extensions/$machine"
  sed -i '1s|.*|#!/usr/bin/env ruby|' "$usr"/bin/{asciidoctor,rake,rspec,rubocop}
  for name in csv htmlentities mail roadie rotp; do as_gem programs $name; done
}

# Gives Redmine an SQLite database with a project in it, and Puma in place of its tests' gems.
set_up_redmine() (
  cd "$REDMINE" || exit
  rm -f Gemfile.lock config/database.yml instances db/redmine.sqlite3
  printf 'production:\n  adapter: sqlite3\n  database: db/redmine.sqlite3\n  timeout: 5000\n  pool: <%%= ENV.fetch("POOL", 16) %%>\n' \
    >config/database.yml
  sed -i -e "s|^Dir\['/usr/share.*'\]|Dir[File.join(__dir__, 'config/database.yml')]|" \
    -e '/^group :\(development\|test\)/,/^end/d' Gemfile
  echo 'gem "puma"' >Gemfile.local
  echo 'require "redmine/multi_tenancy"' >config/multitenancy_environment.rb
  ruby -S rake db:migrate >/dev/null && ruby "$CHECKOUT/bench/support/redmine_seed.rb" && touch .complete
)

# Ruby 3.3 with those programs. Redmine's folder is $REDMINE.
debian_programs() {
  debian_shop
  local usr=$TOOLS/gems/programs/usr native
  native=$usr/lib/$(uname -m)-linux-gnu
  export REDMINE=$usr/share/redmine SECRET_KEY_BASE=only-for-the-benchmark PATH=$usr/bin:$PATH
  export GEM_PATH=$native/rubygems-integration/3.3.0:$usr/share/rubygems-integration/3.3.0:$usr/share/rubygems-integration/all:$GEM_PATH
  export RUBYLIB=$usr/lib/ruby/vendor_ruby:$native/ruby/vendor_ruby/3.3.0:$RUBYLIB
  unpack_programs
  [[ -e $REDMINE/.complete ]] || set_up_redmine
}
