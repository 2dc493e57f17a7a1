//! A store under crashes, damage, overload and hostile input.
//!
//! These are the short versions. With `PLANEDB_SOAK=1` they run at the length that `docs/operations.md` gives.

mod access;
mod clients;
mod disk;
mod faults;
mod limits;
mod load;
mod upkeep;

use serde_json::json;

use crate::support::*;

fn length<T>(short: T, soak: T) -> T {
    if std::env::var_os("PLANEDB_SOAK").is_some() { soak } else { short }
}

/// A trace of this many kernels, each of which lasts `dur_ns`.
fn kernels(count: i64, dur_ns: i64) -> String {
    let kernel =
        |index| json!({"type": "kernel", "name": "k", "start_ns": EPOCH_NS + index * dur_ns, "dur_ns": dur_ns});
    json_lines(&(0..count).map(kernel).collect::<Vec<_>>())
}
