//! The stats by which an XPlane event names its causes and effects.

use planedb_schema::{LinkKind, Plane, Value};

use super::roles::LineRole;
use crate::formats::stats::Stats;
use crate::recording::{Port, Side};

/// The context type whose ids hold across processes.
const TPU_LAUNCH: i64 = 12;
/// A TPU keeps only these bits of a run's id.
const RUN_ID_MASK: i64 = (1 << 27) - 1;

enum Rule {
    Context,
    Executor,
    TpuRequest,
    TpuProgram,
}

fn port(side: Side, rule: Rule, key: &[Value]) -> Port {
    Port::new(LinkKind::Context, side, rule as u8, key)
}

pub(super) fn ports(name: &str, stats: &Stats, plane: &Plane, role: LineRole) -> Vec<Port> {
    let pid = plane.pid.map_or(Value::Null, Value::Int);
    let context = |side, type_key, id_key, pid| {
        let context_type = stats.constant(type_key)?;
        let pid = if context_type == TPU_LAUNCH { Value::Null } else { pid };
        Some(port(side, Rule::Context, &[stats.number(id_key)?, Value::Int(context_type), pid]))
    };
    let producer = context(Side::Producer, "_pt", "_p", pid);
    let consumer = context(Side::Consumer, "_ct", "_c", stats.number("_pid").unwrap_or(pid));
    [producer, consumer, implied_port(name, stats, plane, role)].into_iter().flatten().collect()
}

/// TensorFlow's executor and the TPU runtime pair some events by their ordinary stats.
fn implied_port(name: &str, stats: &Stats, plane: &Plane, role: LineRole) -> Option<Port> {
    let pair = |side, rule, first, second| Some(port(side, rule, &[stats.number(first)?, stats.number(second)?]));
    let program = |side, device: Option<Value>| {
        let core_type = stats.number("core_type").unwrap_or(Value::Int(0));
        let key = [stats.number("run_id")?, device?, stats.number("queue_id")?, core_type];
        Some(Port { mask: RUN_ID_MASK, ..port(side, Rule::TpuProgram, &key) })
    };
    match name {
        _ if role == LineRole::TpuModules => program(Side::Consumer, plane.device.map(Value::Int)),
        "DoEnqueueProgram" => program(Side::Producer, stats.number("device_ordinal")),
        "CompleteCallbacks" => program(Side::Consumer, stats.number("device_ordinal")),
        "ExecutorState::Process" => pair(Side::Producer, Rule::Executor, "id", "iter_num"),
        "IteratorGetNextOp::DoCompute" | "IteratorGetNextAsOptionalOp::DoCompute" | "TpuExecuteOp" => {
            pair(Side::Consumer, Rule::Executor, "id", "iter_num")
        }
        "EnqueueRequestLocked" => pair(Side::Producer, Rule::TpuRequest, "request_id", "queue_addr"),
        "RunProgramRequest"
        | "HostCallbackRequest"
        | "TransferH2DRequest"
        | "TransferPreprocessedH2DRequest"
        | "TransferD2HRequest"
        | "OnDeviceSendRequest"
        | "OnDeviceRecvRequest"
        | "OnDeviceSendRequestMulti"
        | "OnDeviceRecvRequestMulti"
        | "OnDeviceSendRecvLocalRequest"
        | "CustomWait"
        | "PjrtAsyncWait" => pair(Side::Consumer, Rule::TpuRequest, "request_id", "queue_addr"),
        _ => None,
    }
}
