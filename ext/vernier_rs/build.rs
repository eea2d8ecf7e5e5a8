//! Builds for the Ruby that rb-sys found, and compiles the one C file.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ruby = rb_sys_env::load()?;
    ruby.print_cargo_rustc_cfg();
    // Linux needs none of Ruby's linker flags, and they would tie the library to this Ruby's
    // folder.
    if std::env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        ruby.print_encoded_cargo_args();
    }
    println!("cargo::rerun-if-changed=src/vm/fault_guard.c");
    cc::Build::new()
        .file("src/vm/fault_guard.c")
        .warnings(true)
        .try_compile("fault_guard")?;
    Ok(())
}
