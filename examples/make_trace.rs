//! Writes `made-up.xplane.pb`, the README's example: three training steps and an evaluation on one
//! GPU. No hardware recorded it, and its times are invented.
//!
//! ```text
//! cargo run --example make_trace > examples/made-up.xplane.pb
//! ```

use std::io::Write;

use planedb::xplane::SpaceBuilder;

const US: i64 = 1_000_000;

/// A kernel's HLO instruction, its op name and its microseconds.
type Kernel = (&'static str, &'static str, i64);

const TRAIN_STEP: &[Kernel] = &[
    ("gemm_fusion", "jit(train_step)/jvp(encoder)/dot_general", 310),
    ("loop_tanh_fusion", "jit(train_step)/jvp(encoder)/tanh", 40),
    ("gemm_fusion.1", "jit(train_step)/jvp(decoder)/dot_general", 200),
    ("gemm_fusion.2", "jit(train_step)/transpose(jvp(decoder))/dot_general", 330),
    ("gemm_fusion.3", "jit(train_step)/transpose(jvp(encoder))/dot_general", 490),
    ("loop_subtract_fusion", "jit(train_step)/update/sub", 60),
];
const EVALUATE: &[Kernel] = &[
    ("gemm_fusion", "jit(evaluate)/encoder/dot_general", 310),
    ("gemm_fusion.1", "jit(evaluate)/decoder/dot_general", 200),
];

/// The bytes of the trace.
pub fn made_up_trace() -> Vec<u8> {
    let mut space = SpaceBuilder::new();
    space.hostname("made-up").start_time_ns(1_767_225_600_000_000_000);
    for step in 0..3 {
        let mut thread = space.plane("/host:CPU").line(1, "python");
        thread.event("train", step * 2000 * US, 1900 * US).stat("_r", 1).stat("step_num", step);
        run_module(&mut space, "jit_train_step", TRAIN_STEP, step * 2000 + 100);
    }
    space.plane("/host:CPU").line(1, "python").event("validation", 6000 * US, 900 * US);
    run_module(&mut space, "jit_evaluate", EVALUATE, 6100);
    space.encode()
}

/// Launches the kernels 10 microseconds apart, and runs them back to back.
fn run_module(space: &mut SpaceBuilder, module: &str, kernels: &[Kernel], start_us: i64) {
    let mut device_us = start_us + 20;
    for (&(instruction, op_name, dur_us), launch_us) in kernels.iter().zip((start_us..).step_by(10)) {
        let mut thread = space.plane("/host:CPU").line(1, "python");
        thread.event("cuLaunchKernel", launch_us * US, 6 * US).stat("correlation_id", launch_us);

        let mut stream = space.plane("/device:GPU:0").line(13, "Stream #13(Compute)");
        stream
            .event(instruction, device_us * US, dur_us * US)
            .stat("correlation_id", launch_us)
            .stat(
                "kernel_details",
                "regs:64 static_shared:0 dynamic_shared:32768 grid:128,1,1 block:256,1,1 occ_pct:50",
            )
            .stat("hlo_module", module)
            .stat("hlo_op", instruction)
            .stat("name", op_name);
        device_us += dur_us;
    }
}

fn main() -> std::io::Result<()> {
    std::io::stdout().write_all(&made_up_trace())
}
