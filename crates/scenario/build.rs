//! Sets `TRIMTAB_ASSET_ROOT` to the directory, relative to this crate, that holds `examples/` and `docs/`.
//!
//! A packaged crate has copies in `assets/`. In a checkout those are symbolic links, which Git on Windows
//! may write as text files, so the repository's root is used instead.

fn main() {
    let is_checkout = std::path::Path::new("../../docs/scenario.schema.json").is_file();
    println!(
        "cargo::rustc-env=TRIMTAB_ASSET_ROOT={}",
        if is_checkout { "../.." } else { "assets" }
    );
    println!("cargo::rerun-if-changed=build.rs");
}
