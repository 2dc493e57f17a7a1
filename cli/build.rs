//! Builds the collector, so that the binary can carry it and `planedb record` works wherever that is copied.
//!
//! Stable cargo has no way to depend on another package's shared library, so this runs cargo again.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    let library = out.join("collector.so");
    for source in ["../collector/src", "../collector/Cargo.toml", "../schema/records", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(fs::write(library, "")?);
    }

    // It runs inside other people's jobs, so it is always optimised, and every profile shares one build of it.
    let folder = out.ancestors().nth(4).unwrap_or(&out).join("injected");
    let target = env::var("TARGET")?;
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--release", "--package", "planedb-collector", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the collector did not build".into());
    }
    fs::copy(folder.join(target).join("release/libplanedb_collector.so"), library)?;
    Ok(())
}
