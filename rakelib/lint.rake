# frozen_string_literal: true

desc "Run rustfmt, clippy, RuboCop, Prettier, ESLint and TypeScript's checker"
task :lint do
  clippy = %w[cargo clippy --quiet --locked --all-targets]
  sh "cargo fmt --all --check"
  sh CargoBuild.environment, *clippy, "--workspace", "--target-dir", CARGO_TARGET,
     "--", "--deny", "warnings"
  sh({ "RUSTFLAGS" => "--cfg loom" }, *clippy, "--target-dir", "target/loom",
     "--", "--deny", "warnings")
  sh "cargo fmt --check --manifest-path fuzz/Cargo.toml"
  sh(*clippy, "--manifest-path", "fuzz/Cargo.toml", "--target-dir", CARGO_TARGET,
     "--", "--deny", "warnings")
  sh "rubocop"
  sh "npm run --silent lint"
end
