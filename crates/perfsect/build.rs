//! Links the unoptimised binary at a fixed address.
//!
//! A build starts this binary for each call of its compiler. Unoptimised, it has a quarter of a
//! million relocations, and applying those would take most of each start.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("OPT_LEVEL").is_ok_and(|level| level == "0") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
