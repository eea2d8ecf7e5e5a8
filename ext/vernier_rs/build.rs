//! Builds for the Ruby that rb-sys found, and compiles the one C file.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    rb_sys_env::load()?.print_cargo_rustc_cfg();
    // Ruby's own linker flags would tie the library to this Ruby's folder. Its symbols are found as
    // the library loads, which macOS must be told.
    if std::env::var("CARGO_CFG_TARGET_OS")? == "macos" {
        println!("cargo::rustc-link-arg=-Wl,-undefined,dynamic_lookup");
    }
    println!("cargo::rerun-if-changed=src/vm/fault_guard.c");
    cc::Build::new()
        .file("src/vm/fault_guard.c")
        .warnings(true)
        .try_compile("fault_guard")?;
    Ok(())
}
