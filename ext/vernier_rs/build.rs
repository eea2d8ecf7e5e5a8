//! Links against the Ruby that rb-sys found, and compiles the one C file.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    rb_sys_env::activate()?;
    println!("cargo::rerun-if-changed=src/vm/fault_guard.c");
    cc::Build::new().file("src/vm/fault_guard.c").warnings(true).try_compile("fault_guard")?;
    Ok(())
}
