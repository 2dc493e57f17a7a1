//! Reads PaddlePaddle's profiles: the protobuf here, and the JSON through the Chrome reader.
//!
//! `op` is the innermost operator, `annotation` is a `RecordEvent`, and `step` and `phase` are Paddle's own. Memory
//! samples become `[memory]` counters with no parent. The JSON gives the same tree as the protobuf, but it truncates
//! the starts of device work and of memory samples to microseconds.

mod json;
mod messages;
mod protobuf;

use planedb_schema::{Kind, Phase};

pub(super) use self::json::{JsonEvents, thread_name, thread_of_row, without_duration};
pub(super) use self::protobuf::{has_signature, read};
use super::assemble::{Role, Sketch};
use crate::recording::Label;

pub(super) const NAME: &str = "paddle";

/// The names of event types, by their numbers in the protobuf.
const EVENT_TYPES: [&str; 17] = [
    "Operator",
    "Dataloader",
    "ProfileStep",
    "CudaRuntime",
    "Kernel",
    "Memcpy",
    "Memset",
    "UserDefined",
    "OperatorInner",
    "Forward",
    "Backward",
    "Optimization",
    "Communication",
    "PythonOp",
    "PythonUserDefined",
    "DygraphKernelLaunch",
    "StaticKernelLaunch",
];
const MEMORY_TYPES: [&str; 4] = ["Allocate", "Free", "ReservedAllocate", "ReservedFree"];

/// Says what an event of this type is. `UserDefined` is Paddle's own C++ code, and no user's range.
pub(super) fn set_role(sketch: &mut Sketch, event_type: &str) {
    sketch.key.role = match event_type {
        "Operator" | "PythonOp" => Role::Operator,
        "ProfileStep" | "PythonUserDefined" => Role::Annotation,
        "CudaRuntime" => Role::Call,
        "Kernel" => Role::Device(Kind::Kernel),
        "Memcpy" => Role::Device(Kind::Memcpy),
        "Memset" => Role::Device(Kind::Memset),
        // The JSON cuts their times to microseconds, and both files should give one tree.
        memory if MEMORY_TYPES.contains(&memory) => Role::CoarseCounter,
        _ => Role::Host,
    };
    sketch.key.own.get_or_insert_default().phase = match event_type {
        "Forward" => Label::Is(Phase::Forward),
        "Backward" => Label::Is(Phase::Backward),
        "Optimization" => Label::Is(Phase::Optimizer),
        _ => Label::Unset,
    };
}
