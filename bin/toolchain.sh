# Sourced by the scripts beside it. Each need_* function uses what the machine has, and otherwise
# installs it: into .tools/ where it can, and with apt where it must. `bundle exec rake` uses
# none of this.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
CHECKOUT=$PWD TOOLS=$PWD/.tools
source .ci/debian.sh

has() { command -v "$1" >/dev/null; }

give_up() {
  echo "$*" >&2
  exit 1
}

# install_conda NAME PACKAGE...: installs them as .tools/NAME, unless they are there.
install_conda() {
  local prefix=$TOOLS/$1 client
  shift
  if [[ ! -e $prefix/.complete || $(<"$prefix/.complete") != "$*" ]]; then
    client=$(command -v micromamba || command -v mamba || command -v conda) ||
      give_up "Install $*, or install micromamba (https://mamba.readthedocs.io) and this script will."
    echo "Installing $* into $prefix" >&2
    rm -rf "$prefix"
    "$client" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    echo "$*" >"$prefix/.complete"
  fi
}

# from_conda NAME PACKAGE...: the same, and puts it on the PATH.
from_conda() {
  install_conda "$@"
  export PATH=$TOOLS/$1/bin:$PATH
}

# may_sudo COMMAND: asks at the terminal, unless ALLOW_SUDO=1 has answered.
may_sudo() {
  local answer
  [[ ${ALLOW_SUDO:-} == 1 ]] && return
  [[ -t 0 ]] && read -rp "Run \`sudo $1\`? [y/N] " answer && [[ $answer == [yY]* ]]
}

from_apt() {
  local sudo=
  has apt-get || give_up "Install your system's equivalent of: $*"
  if ((EUID != 0)); then
    may_sudo "apt-get install $*" ||
      give_up "Run \`sudo apt-get install $*\` and try again, or set ALLOW_SUDO=1 and this script will."
    sudo=sudo
  fi
  echo "Installing $*" >&2
  $sudo apt-get update -qq >&2 || true # one dead source must not stop the rest
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >/dev/null
}

bundle_in() { (cd "$1" && { bundle check >/dev/null || bundle install >&2; }); }

# WITH_RUBY=3.3.6 asks for that version; otherwise any supported one will do.
need_ruby() {
  local suits='exit RUBY_VERSION == ARGV[0] unless ARGV[0].empty?
               exit ([3, 3, 4]..).cover?(RUBY_VERSION.split(".").map(&:to_i))'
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

# conda-forge has no standard library for musl, so that is built from its source.
need_cross_rust() {
  from_conda rust-cross {rust,rust-src,rust-std-{aarch64,x86_64}-apple-darwin,rust-std-aarch64-unknown-linux-gnu}=1.94.0
}

# need_linker CPU: a C compiler for x86_64 or aarch64, which links with that glibc.
need_linker() {
  local platform=linux-${1#x86_}
  install_conda "gcc-$1" "gcc_impl_$platform=14" "sysroot_$platform=$GLIBC"
  # It would have each library look for others in this folder.
  sed -i -E 's/%\{!static:-rpath [^}]+\}//' "$TOOLS/gcc-$1"/lib/gcc/*/*/specs
}

# Node, and the packages of package-lock.json.
need_npm_tools() {
  local prefix=$TOOLS/npm
  has node && node -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' || from_conda node 'nodejs>=24'
  export PATH=$prefix/node_modules/.bin:$PATH NODE_PATH=$prefix/node_modules
  cmp -s "$CHECKOUT/package-lock.json" "$prefix/node_modules/.complete" && return
  echo "Installing the npm packages into $prefix" >&2
  mkdir -p "$prefix"
  cp "$CHECKOUT"/package{,-lock}.json "$prefix"
  (cd "$prefix" && npm ci --loglevel error --include dev --no-audit --no-fund >&2) &&
    cp "$CHECKOUT/package-lock.json" "$prefix/node_modules/.complete"
}

# The programs that the tests read our files with. `top` runs in tmux.
need_readers() {
  need_npm_tools
  has go || from_conda go go-nocgo
  has chromium || has chromium-browser || has google-chrome || from_apt chromium fonts-dejavu-core
  has tmux || from_apt tmux
}

# The gems that the tests run against, jemalloc and PostgreSQL.
need_frameworks() {
  if has apt-get; then
    compgen -G '/usr/lib/*/libjemalloc.so.2' >/dev/null || from_apt libjemalloc2
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || from_apt postgresql
    # Debian's builds of Nokogiri and SQLite link with these.
    compgen -G '/usr/lib/*/libexslt.so.0' >/dev/null || from_apt libxslt1.1
    compgen -G '/usr/lib/*/libsqlite3.so.0' >/dev/null || from_apt libsqlite3-0
    debian_frameworks
    debian_stacks
  else
    bundle_in "$CHECKOUT"
  fi
}

# Redis and a Ruby for examples/shop. With apt, its gems too.
need_shop() {
  has redis-server || from_conda redis redis-server
  if has apt-get; then debian_shop; else need_ruby; fi
}
