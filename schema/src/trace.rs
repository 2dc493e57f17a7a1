//! A trace after linking: what ingest produces and storage keeps.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Events, KindSet, Link, Phase, Shape, Source, TextId, Texts, TraceId};

/// The version of the rules that link a trace. It rises whenever a change to a reader or to the linker would link some
/// trace differently, and a test in `planedb-analysis` enforces that.
pub const LINK_VERSION: u32 = 5;

/// One capture, linked. Events are rows of small integers that point into the other tables.
#[derive(Clone, Debug)]
pub struct LinkedTrace {
    /// The trace's row in `traces`, and its warnings.
    pub summary: Summary,
    /// Every string that a [`TextId`] names.
    pub texts: Texts,
    /// Processes and devices, indexed by `plane_id`.
    pub planes: Vec<Plane>,
    /// Threads, streams and counter tracks, indexed by `line_id` and sorted by plane.
    pub lines: Vec<Line>,
    /// What events have in common.
    pub shapes: Vec<Shape>,
    /// The distinct attributions.
    pub contexts: Vec<Context>,
    /// The events.
    pub events: Events,
    /// The links, sorted. Launches are not among them: they are the parents of launched events.
    pub links: Vec<Link>,
    /// The source's metadata.
    pub source: Source,
}

/// What is known of a trace without reading its events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The trace's id.
    pub trace_id: TraceId,
    /// The job that it belongs to.
    pub run: String,
    /// The machine that it was recorded on.
    pub host: Option<String>,
    /// The rank of its process in a distributed job.
    pub rank: Option<i64>,
    /// The format that it came in.
    pub format: String,
    /// The name of the file that it came from.
    pub source: Option<String>,
    /// The user's labels.
    pub labels: BTreeMap<String, String>,
    /// The first event's start, in epoch nanoseconds.
    pub start_ns: i64,
    /// The last event's end, in epoch nanoseconds.
    pub end_ns: i64,
    /// When it first arrived, in epoch nanoseconds. Retention counts its age from then.
    pub ingested_ns: i64,
    /// When it was last replaced, in epoch nanoseconds, or 0 if it never was.
    #[serde(default)]
    pub revised_ns: i64,
    /// How many events it has.
    pub events: u64,
    /// The size of the source, decompressed.
    pub source_bytes: u64,
    /// The size of its files in the store, or 0 if it is not stored.
    pub stored_bytes: u64,
    /// The version of the rules that linked it.
    pub link_version: u32,
    /// Its warnings, sorted by code.
    pub warnings: Vec<Warning>,
    /// If it came in parts, a hash of each, or `None` for one that never came.
    pub parts: Vec<Option<String>>,
    /// Whether its steps were inferred, because no event marks one.
    #[serde(default)]
    pub steps_inferred: bool,
    /// Its part in pairing the graphs of its run.
    #[serde(default)]
    pub graphs: Graphs,
}

/// What a run's other traces need to know of a trace's CUDA or HIP graphs, to pair each replay with its capture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Graphs {
    /// Whether it shows a graph being captured.
    pub has_captures: bool,
    /// Whether the trace only captures graphs, which means that it has no step and replays no graph.
    pub is_capture: bool,
    /// Whether it has replays that only another trace's capture can explain.
    pub wants_captures: bool,
    /// A hash of the other traces whose captures it was last paired with, or 0 for none.
    pub paired_with: u32,
}

impl Summary {
    /// The summary of a trace of which only the identity is known yet.
    pub fn new(trace_id: TraceId, run: String) -> Self {
        Self {
            trace_id,
            run,
            host: None,
            rank: None,
            format: String::new(),
            source: None,
            labels: BTreeMap::new(),
            start_ns: 0,
            end_ns: 0,
            ingested_ns: 0,
            revised_ns: 0,
            events: 0,
            source_bytes: 0,
            stored_bytes: 0,
            link_version: 0,
            warnings: Vec::new(),
            parts: Vec::new(),
            steps_inferred: false,
            graphs: Graphs::default(),
        }
    }

    /// When this version of the trace was made. Of two versions, the later has the greater time.
    pub fn version_ns(&self) -> i64 {
        self.ingested_ns.max(self.revised_ns)
    }
}

/// One kind of problem that ingest found in a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    /// A stable name for the kind.
    pub code: String,
    /// How often it occurred.
    pub count: u64,
    /// What it means, and what to do about it.
    pub message: String,
}

/// A process or a device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plane {
    /// Its name.
    pub name: String,
    /// The process id, if recorded.
    pub pid: Option<i64>,
    /// The device's number, if it is one.
    pub device: Option<i64>,
}

/// A thread, a stream or a counter track.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// The plane that it belongs to.
    pub plane: u32,
    /// Its name.
    pub name: String,
    /// The source's key for the thread, if it is one.
    pub tid: Option<i64>,
    /// The stream's number, if it is one.
    pub stream: Option<i64>,
    /// Its rows in the trace's events.
    pub rows: Range<u32>,
    /// The time that its events cover, unless none is timed.
    pub extent: Option<Extent>,
    /// The kinds of its events.
    pub kinds: KindSet,
}

/// Bounds on the times of some events, in picoseconds from the trace's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// No event starts or ends before this.
    pub start_ps: i64,
    /// No event starts or ends after this.
    pub end_ps: i64,
}

impl Extent {
    /// Bounds that hold for the events of both.
    pub fn union(self, other: Self) -> Self {
        Self { start_ps: self.start_ps.min(other.start_ps), end_ps: self.end_ps.max(other.end_ps) }
    }
}

/// The code that an event is attributed to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context {
    /// The `module` column.
    pub module: Option<TextId>,
    /// The `scope` column.
    pub scope: Option<TextId>,
    /// The `op` column.
    pub op: Option<TextId>,
    /// The `annotation` column.
    pub annotation: Option<TextId>,
    /// The `phase` column.
    pub phase: Option<Phase>,
    /// The `caller` column.
    pub caller: Option<TextId>,
    /// The `shapes` column.
    pub shapes: Option<TextId>,
    /// For work that a graph replayed, where its code is from. [`Capture`] reads it.
    pub capture: Option<TextId>,
    /// For such work, the rest of what is known of its op's inputs, as a JSON object of the op's [`INPUT_STATS`].
    pub inputs: Option<TextId>,
}

/// The stats in which PyTorch gives the types, the values and the strides of an op's inputs.
pub const INPUT_STATS: [&str; 3] = ["Input type", "Concrete Inputs", "Input Strides"];

/// The parts of a [`Context::capture`], which is written `<trace id>#<graph>/<call>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capture<'a> {
    /// The trace that has the capture. Empty for the work's own.
    pub trace_id: &'a str,
    /// The graph's position among those that this trace captured. Empty where a node id led to the capture.
    pub graph: &'a str,
    /// A number that the nodes of one call of an op share. Empty if that is unknown.
    pub call: &'a str,
}

impl<'a> Capture<'a> {
    /// Splits the text.
    pub fn of(text: &'a str) -> Self {
        let (trace_id, rest) = text.split_once('#').unwrap_or_default();
        let (graph, call) = rest.split_once('/').unwrap_or((rest, ""));
        Self { trace_id, graph, call }
    }
}
