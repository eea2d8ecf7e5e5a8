# Sourced by the scripts beside it. Each need_* function uses what the machine has, and otherwise
# installs it: into .tools/ where it can, and with the system's package manager where it must.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
TOOLS=$PWD/.tools

has() { command -v "$1" >/dev/null; }

give_up() {
  echo "$*" >&2
  exit 1
}

# install_conda NAME PACKAGE...: installs them as .tools/NAME, if that is missing.
install_conda() {
  local prefix=$TOOLS/$1 client
  shift
  if [[ ! -e $prefix/.complete ]]; then
    client=$(command -v micromamba || command -v mamba || command -v conda) ||
      give_up "Install $*, or install micromamba (https://mamba.readthedocs.io) and this script will."
    echo "Installing $* into $prefix" >&2
    rm -rf "$prefix"
    "$client" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    touch "$prefix/.complete"
  fi
}

# from_conda NAME PACKAGE...: the same, and puts it on the PATH.
from_conda() {
  install_conda "$@"
  export PATH=$TOOLS/$1/bin:$PATH
}

from_apt() {
  local sudo=
  has apt-get || give_up "Install your system's equivalent of: $*"
  ((EUID == 0)) || sudo=sudo
  echo "Installing $*" >&2
  $sudo apt-get update -qq >&2 || true # one dead source must not stop the rest
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >/dev/null
}

# WITH_RUBY=3.3.6 asks for that version; otherwise any supported one will do.
need_ruby() {
  local suits='exit RUBY_VERSION == ARGV[0] unless ARGV[0].empty?
               exit ([3, 3, 4]...[4, 1]).cover?(RUBY_VERSION.split(".").map(&:to_i))'
  has ruby && ruby -e "$suits" "${WITH_RUBY:-}" && return
  from_conda "ruby-${WITH_RUBY:-3.4.8}" "ruby=${WITH_RUBY:-3.4.8}"
}

need_compilers() {
  has cargo || from_conda rust rust
  has cc && has make || from_apt build-essential
  [[ $OSTYPE == darwin* || -n ${LIBCLANG_PATH:-} ]] && return
  # Versions before 18 lack a header that Ruby's own include.
  compgen -G '/usr/lib*/clang/*/include/stdckdint.h' >/dev/null && compgen -G '/usr/lib64/libclang.so*' >/dev/null && return
  compgen -G '/usr/lib/llvm-*/lib/clang/*/include/stdckdint.h' >/dev/null && return
  from_apt libclang1-19 libclang-common-19-dev
}

RUBIES=(3.3.6 3.4.8 4.0.6)

# The oldest glibc that a platform gem runs on.
GLIBC=2.28

need_cross_rust() {
  from_conda rust-cross rust=1.94.0 rust-std-aarch64-{apple-darwin,unknown-linux-gnu}=1.94.0
}

# need_linker CPU: a C compiler for x86_64 or aarch64, which links with that glibc.
need_linker() {
  local platform=linux-${1#x86_}
  install_conda "gcc-$1" "gcc_impl_$platform=14" "sysroot_$platform=$GLIBC"
  # It would have each library look for others in this folder.
  sed -i -E 's/%\{!static:-rpath [^}]+\}//' "$TOOLS/gcc-$1"/lib/gcc/*/*/specs
}

# Checkers of JavaScript, the Firefox Profiler's own loader, speedscope, and a browser's driver.
need_npm_tools() {
  local packages=(@firefox-devtools/profiler-cli@0.10.0 speedscope@1.25.0 playwright-core@1.66.1
    typescript@5.9.3 eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0 prettier@3.6.2)
  has node && node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' || from_conda node 'nodejs>=24'
  export PATH=$TOOLS/npm/node_modules/.bin:$PATH NODE_PATH=$TOOLS/npm/node_modules
  [[ -e $TOOLS/npm/.complete && $(<"$TOOLS/npm/.complete") == "${packages[*]}" ]] && return
  npm install --silent --no-audit --prefix "$TOOLS/npm" "${packages[@]}" >&2
  echo "${packages[*]}" >"$TOOLS/npm/.complete"
}

# The programs that the tests read our files with. `top` runs in tmux.
need_readers() {
  need_npm_tools
  has go || from_conda go go-nocgo
  has chromium || has chromium-browser || has google-chrome || from_apt chromium fonts-dejavu-core
  has tmux || from_apt tmux
}

# from_debian NAME SUITE PACKAGE...: unpacks the gems into .tools/gems/NAME, if they aren't there.
from_debian() {
  local folder=$TOOLS/gems/$1 suite=$2
  shift 2
  [[ -e $folder/.complete && $(<"$folder/.complete") == "$*" ]] && return
  echo "Unpacking $* into $folder" >&2
  rm -rf "$folder"
  bin/debian-gems "$suite" "$folder" "$@" >&2
  echo "$*" >"$folder/.complete"
}

# Debian's Ruby 3.3 for arm64, and an emulator to run it.
need_emulated_ruby() {
  has qemu-aarch64 || from_apt qemu-user
  ARCHITECTURE=arm64 from_debian arm64 trixie ruby3.3 libruby3.3 libc6 libgmp10 libcrypt1 zlib1g libgcc-s1
  ln -sfn usr/lib "$TOOLS/gems/arm64/lib"
}

# The frameworks that the tests run against, and jemalloc. Without apt, they use the installed gems.
need_frameworks() {
  has apt-get || return 0
  compgen -G '/usr/lib/*/libjemalloc.so.2' >/dev/null || from_apt libjemalloc2
  from_debian rack2 bookworm ruby-rack
  from_debian rails trixie ruby-{rack,activesupport,activejob,globalid,concurrent,connection-pool,i18n,tzinfo,sidekiq,redis-client} \
    ruby-{activemodel,activerecord}
  # Debian 13 has only async 1, which isn't a fiber scheduler at heart.
  from_debian async forky ruby-{async,io-event,console,fiber-annotation,fiber-local,fiber-storage}
}

# Redis, and the gems of examples/shop. Debian's are built for Ruby 3.3, so with apt the shop runs on that.
need_shop() {
  has redis-server || from_conda redis redis-server
  has apt-get || { need_ruby && return; }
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
