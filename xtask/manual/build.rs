//! Lists the pages, so that a new one cannot be left out.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../../docs");
    // A packaged copy has no pages. It must still build, but its tests must not pass.
    let code = modules().unwrap_or_else(|error| format!("#[cfg(doctest)]\ncompile_error!({:?});", error.to_string()));
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("pages.rs"), code)
}

fn modules() -> io::Result<String> {
    let mut pages = vec![fs::canonicalize("../../README.md")?];
    for entry in fs::read_dir(fs::canonicalize("../../docs")?)? {
        pages.push(entry?.path());
    }
    let module = |page: &Path| {
        let name = page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace('-', "_");
        format!("#[doc = include_str!({page:?})]\nmod {name} {{}}\n")
    };
    Ok(pages.iter().filter(|page| page.extension().is_some_and(|end| end == "md")).map(|page| module(page)).collect())
}
