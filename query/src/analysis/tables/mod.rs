//! The analyses that are sweeps and walks. Each declares its rows and computes them.

pub(super) mod attribution;
pub(super) mod breakdown;
pub(super) mod collectives;
pub(super) mod critical_path;
pub(super) mod diff;
pub(super) mod flamegraph;
pub(super) mod hlo_ops;
pub(super) mod idle_gaps;
pub(super) mod launches;
pub(super) mod memory;
mod ranks;
pub(super) mod stalls;
pub(super) mod steps;
pub(super) mod utilization;
