//! Compares each call's time with its roofline: the least time that its FLOPs and bytes need at its device's peaks.
//!
//! ```text
//! ideal_ns = max(flops / peak for the call's type, bytes / bandwidth)
//! peak_pct = 100 * ideal_ns / kernel_ns
//! lost_ns  = max(kernel_ns - ideal_ns, 0)
//! ```
//!
//! The bytes count each input as read once and each output as written once. A multiply-add is two FLOPs. A count that
//! the trace cannot give is `None`, never 0. The Python tests compare the counts with PyTorch's `FlopCounterMode` and
//! JAX's `cost_analysis()` on random shapes, and each module says where it differs from them.
//!
//! [`calls`] finds the calls, [`counter`] counts each one with the formulas in [`ops`] or [`hlo`], and [`peaks`] looks
//! up the devices.

mod calls;
mod count;
mod counter;
mod device_file;
mod fill;
mod hlo;
pub(crate) mod kernels;
mod ops;
mod peaks;

use std::ops::Range;

use foldhash::HashMap;
use planedb_schema::gpu::Properties;
use planedb_schema::{Kind, TextId};

pub(crate) use self::count::{Category, Count};
use self::counter::Counter;
pub(crate) use self::fill::{Fill, Fills};
pub use self::peaks::DeviceTable;
pub(crate) use self::peaks::{Hardware, Peaks};
use crate::model::vocabulary::Class;
use crate::model::{Event, Stats, Trace};
use crate::{Input, Result};

/// One call of an op. Events are given by their rows.
pub(crate) struct Call {
    /// The op's event, or else its first kernel.
    pub event: u32,
    /// Its longest kernel.
    pub main: u32,
    work: Range<u32>,
    /// The time of its kernels.
    pub ns: i64,
    pub count: Count,
    /// The least time that its FLOPs take at the device's peak, and that of its bytes.
    pub compute_ns: Option<f64>,
    pub memory_ns: Option<f64>,
    /// Whether it multiplies FP32 matrices at the FP32 rate, and not as TF32.
    pub is_plain_fp32: bool,
}

impl Call {
    /// The least time that it could take.
    pub(crate) fn ideal_ns(&self) -> Option<f64> {
        let compute_ns = if self.count.category.is_heavy() { self.compute_ns? } else { 0.0 };
        Some(compute_ns.max(self.memory_ns?))
    }

    pub(crate) fn bound(&self) -> Option<&'static str> {
        self.ideal_ns().map(|ideal| if Some(ideal) == self.memory_ns { "memory" } else { "compute" })
    }

    /// The time above the roofline. It is 0 for a call that beats its roofline, as one can whose inputs are in a cache.
    pub(crate) fn lost_ns(&self) -> Option<f64> {
        self.ideal_ns().map(|ideal| (self.ns as f64 - ideal).max(0.0))
    }
}

#[derive(Default)]
pub(crate) struct Calls {
    pub all: Vec<Call>,
    work: Vec<u32>,
    /// The device of each plane, indexed by plane.
    hardware: Vec<Option<Hardware>>,
}

/// The device of each of a trace's planes, if it is one.
pub(crate) fn hardware(input: &dyn Input) -> Result<Vec<Option<Hardware>>> {
    let source = input.source()?;
    let texts = input.texts(true)?;
    let identify = |(index, plane): (usize, &planedb_schema::Plane)| {
        Some(input.devices().identify(Properties::of(&source, index, plane.device?, |id| &texts[id])))
    };
    Ok(input.planes().iter().enumerate().map(identify).collect())
}

impl Calls {
    pub(crate) fn find(trace: &Trace) -> Result<Self> {
        let families = calls::families(trace);
        let pairs = calls::find(trace, &families);
        trace.hold(pairs.len() * size_of::<Call>())?;
        let work = pairs.iter().map(|&(_, work)| work).collect();
        let all = Vec::with_capacity(pairs.chunk_by(|a, b| a.0 == b.0).count());
        let mut found = Self { all, work, hardware: hardware(&*trace.input)? };
        let stats = Stats::of(trace)?;
        let mut counter = Counter::new(trace, &stats);
        let mut cores = HashMap::default();
        let mut first = 0;
        for own in pairs.chunk_by(|a, b| a.0 == b.0) {
            let event = trace.at(own[0].0);
            let work = || own.iter().map(|&(_, row)| trace.at(row));
            let main = work().rev().max_by_key(|work| work.self_ns()).unwrap_or(event);
            let count = match (main.class(), families[event.context_id()]) {
                (Some(Class::Comm), _) => Count::unknown(Category::Comm),
                // A TPU only waits in these, while its DMA engines copy.
                (Some(Class::Memory), _) if main.kind() == Kind::DeviceOp => Count::default(),
                (_, Some(family)) => counter.count(event, trace.at(own[0].1), family)?,
                (_, None) => Count::default(),
            };
            let ns = match main.kind() {
                // A TPU op's event can be far shorter than the op itself.
                Kind::DeviceOp => {
                    stats.integer(main, "device_duration_ps")?.map_or(main.dur(), |ps| (ps.max(0) / 500 + 1) / 2)
                }
                Kind::Op => event.dur(),
                _ => work().map(Event::dur).fold(0, i64::saturating_add),
            };
            let range = first..first + own.len() as u32;
            first = range.end;
            let compute_ns = None;
            let memory_ns = None;
            let is_plain_fp32 = false;
            let mut call =
                Call { event: event.row, main: main.row, work: range, ns, count, compute_ns, memory_ns, is_plain_fp32 };
            found
                .hardware_of(main)
                .into_iter()
                .for_each(|hardware| set_roofline(&mut call, hardware, main, &mut cores));
            found.all.push(call);
        }
        trace.input.check().map(|()| found)
    }

    pub(crate) fn hardware_of(&self, work: Event<'_>) -> Option<&Hardware> {
        self.hardware[work.line().plane as usize].as_ref()
    }

    /// A call's kernels, or on the CPU its ops.
    pub(crate) fn work_of<'a>(
        &'a self,
        call: &Call,
        trace: &'a Trace,
    ) -> impl DoubleEndedIterator<Item = Event<'a>> + use<'a> {
        self.work[call.work.start as usize..call.work.end as usize].iter().map(|&row| trace.at(row))
    }

    /// The calls that an analysis looks at: all of them, or under a focus those of the chosen steps.
    pub(crate) fn in_focus<'a>(&'a self, trace: &'a Trace) -> impl Iterator<Item = &'a Call> {
        let steps = trace
            .input
            .focus()
            .map(|_| foldhash::HashSet::from_iter(crate::tables::steps::of(trace).iter().map(|it| it.step)));
        let is_chosen =
            move |step: Option<i64>| steps.as_ref().is_none_or(|steps| step.is_some_and(|it| steps.contains(&it)));
        self.all.iter().filter(move |call| is_chosen(trace.at(call.main).step()))
    }
}

/// Sets the least times that a call's FLOPs and bytes need. `cores` caches whether each kernel name uses tensor cores.
fn set_roofline(call: &mut Call, hardware: &Hardware, main: Event<'_>, cores: &mut HashMap<TextId, Option<bool>>) {
    let peaks = &hardware.peaks;
    let Count { flops, bytes, dtype, category, .. } = call.count;
    // TFLOP/s are thousands of FLOPs in a nanosecond, and GB/s are bytes in one.
    let at_peak = |tflops: Option<f64>| Some(flops? as f64 / (1000.0 * tflops?));
    call.memory_ns = bytes.zip(peaks.gbps).map(|(bytes, gbps)| bytes as f64 / gbps);
    call.compute_ns = at_peak(match dtype.filter(|_| category.is_heavy()).map(|dtype| dtype.name) {
        Some("f16") => peaks.fp16,
        Some("bf16") => peaks.bf16,
        Some("f8") => peaks.fp8,
        Some("s8" | "u8") => peaks.int8,
        Some("f64") => peaks.fp64,
        Some("f32") => {
            // FP32 inputs can run as TF32, whose peak is eight times as high on an A100. The FP32 peak applies only if
            // the kernel's name rules out TF32 and the call's speed is within that peak.
            let uses_cores = *cores.entry(main.name_id()).or_insert_with(|| kernels::uses_tensor_cores(main.name()));
            let is_amds = hardware.properties.vendor == Some("AMD");
            let may_be_tf32 =
                if is_amds { uses_cores.is_none() || kernels::is_xf32(main.name()) } else { uses_cores != Some(false) };
            let is_too_fast = at_peak(peaks.fp32).is_some_and(|least| least > call.ns as f64);
            call.is_plain_fp32 = main.kind() == Kind::Kernel && !may_be_tf32 && !is_too_fast;
            if call.is_plain_fp32 { peaks.fp32 } else { peaks.tf32.or(peaks.fp32) }
        }
        _ => None,
    });
}
