//! Reads an XSpace: the profile of JAX or TensorFlow on GPUs, TPUs or CPUs.
//!
//! 1. [`outline`] finds the planes and lines, and cuts each line's events into runs.
//! 2. [`metadata`] interns each plane's names.
//! 3. [`events`] decodes the runs into columns, in parallel, and groups equal events.
//! 4. [`describe`] works out what each group means, once.
//!
//! The columns of an XPlane's events come from these sources:
//!
//! - `module` is the XLA module. On a TPU it is the module event around the op.
//! - `op` is the HLO instruction, or a TensorFlow op's type.
//! - `scope` is the op name in the embedded HLO, or else in the stats. For TensorFlow it is the node's name.
//! - `caller` and `shapes` are an HLO op's source line and its operands' shapes, from the embedded HLO or a TPU's
//!   stats. TensorFlow's own ops have neither.
//! - `step` comes from `step_num`, from the iterations of a TensorFlow graph loop, or from MaxText's markers.
//! - `annotation` is a `TraceAnnotation`, a `StepTraceAnnotation` or an NVTX range. An XPlane does not mark which
//!   events are the user's. An event counts as one if it is on a Python thread, lies inside none of the framework's
//!   events, has no `::` in its name, and is not a name that the framework is known to use.
//!
//! A TPU's `Steps`, `XLA Modules` and `Async XLA Ops` lines restate its ops, so their events are `derived`.

mod describe;
mod events;
mod hlo;
mod metadata;
mod outline;
mod ports;
mod roles;
mod stored;
mod tensorflow;

use foldhash::HashMap;
use indexmap::IndexMap;
use planedb_schema::xplane::ABSOLUTE_FROM_NS;
use planedb_schema::{Line, LineSource};
use rayon::prelude::*;

use self::describe::Describer;
use self::metadata::Metadata;
use self::outline::{LineOutline, SpaceOutline};
use self::roles::{LineRole, PlaneRole};
pub(super) use self::stored::describe_again;
use super::wire;
use crate::content::Content;
use crate::recording::{Batch, Recording};
use crate::{Error, Limits, limits};

pub(super) const NAME: &str = "xplane";

pub(super) fn read(parts: &[Content], limits: &Limits) -> Result<Recording, Error> {
    let malformed = |error: wire::Malformed| error.locate("XPlane", parts);
    let spaces: Vec<_> =
        parts.iter().map(|part| SpaceOutline::parse(part)).collect::<Result<_, _>>().map_err(malformed)?;
    let is_blank = |space: &SpaceOutline<'_>| {
        let has_planes = space.planes.iter().any(|plane| !plane.name.is_empty() || !plane.lines.is_empty());
        !has_planes && space.errors.is_empty() && space.warnings.is_empty()
    };
    if spaces.iter().any(is_blank) {
        return Err(super::foreign::not_a_trace("a protobuf with no planes in it"));
    }
    let mut recording = Recording { format: NAME, is_one_process: true, ..Recording::default() };
    read_messages(&spaces, &mut recording);
    let layout = lay_out(&spaces, &mut recording).map_err(malformed)?;
    // An event can take as little as two bytes, so they are counted before any is held.
    limits::check("events", layout.runs.iter().map(|run| run.events).sum(), limits.events)?;
    read_events(&layout, parts, &mut recording).map_err(malformed)?;
    tensorflow::find_steps(&mut recording);
    Ok(recording)
}

#[derive(Default)]
struct Layout<'a> {
    /// One for each plane message.
    planes: Vec<Metadata>,
    runs: Vec<Run<'a>>,
    /// For each part, when its profile started.
    profile_starts_ns: Vec<Option<i64>>,
}

/// Some events of one line, still encoded.
struct Run<'a> {
    part: usize,
    /// An index into [`Layout::planes`].
    plane: usize,
    line: u32,
    role: LineRole,
    timestamp_ns: i64,
    bytes: &'a [u8],
    events: usize,
}

/// Adds the planes and lines. A plane continues the one of its name in an earlier part.
fn lay_out<'a>(spaces: &[SpaceOutline<'a>], recording: &mut Recording) -> wire::Result<Layout<'a>> {
    let mut planes: IndexMap<_, Vec<_>> = IndexMap::new();
    for (part, space) in spaces.iter().enumerate() {
        let mut namesakes = HashMap::default();
        for outline in &space.planes {
            let earlier = namesakes.entry(outline.name).and_modify(|count| *count += 1).or_insert(0);
            planes.entry((outline.name, *earlier)).or_default().push((part, outline));
        }
    }
    let mut layout = Layout { profile_starts_ns: vec![None; spaces.len()], ..Layout::default() };
    for pieces in planes.values() {
        let first_line = recording.tracks.len();
        // Lines with one id are one timeline.
        let mut by_id = HashMap::default();
        for (index, &(part, outline)) in pieces.iter().enumerate() {
            let metadata = Metadata::read(outline, index > 0, recording)?;
            layout.profile_starts_ns[part] = layout.profile_starts_ns[part].or(metadata.profile_start_ns);
            for outline in &outline.lines {
                let (line, role) = *by_id.entry(outline.id).or_insert_with(|| add_line(outline, &metadata, recording));
                let plane = layout.planes.len();
                let timestamp_ns = outline.timestamp_ns;
                layout.runs.extend(outline.runs.iter().map(|&(bytes, events)| Run {
                    part,
                    plane,
                    line,
                    role,
                    timestamp_ns,
                    bytes,
                    events,
                }));
            }
            roles::relate_lines(metadata.role, &mut recording.tracks, first_line);
            layout.planes.push(metadata);
        }
    }
    Ok(layout)
}

fn read_events(layout: &Layout<'_>, parts: &[Content], recording: &mut Recording) -> wire::Result<()> {
    let Layout { planes, runs, profile_starts_ns } = layout;
    let decode = |run: &Run<'_>| {
        let decoded = events::decode(run.bytes, run.events, &planes[run.plane]);
        parts[run.part].release(run.bytes);
        decoded
    };
    let decoded: Vec<_> = runs.par_iter().with_max_len(1).map(decode).collect();
    let decoded: Vec<_> = decoded.into_iter().collect::<wire::Result<_>>()?;

    // Equal groups of different runs are one shape. Each is described from the example in its first run.
    let mut distinct = IndexMap::<_, _, foldhash::fast::RandomState>::default();
    distinct.reserve(decoded.iter().map(|it| it.groups.len()).max().unwrap_or(0));
    let shapes_of_groups = runs.iter().zip(&decoded).map(|(run, decoded)| {
        let shapes = decoded.groups.iter().map(|(key, example)| {
            let entry = distinct.entry((run.plane, run.role, &key[..]));
            let shape = entry.index() as u32;
            entry.or_insert(&run.bytes[example.clone()]);
            shape
        });
        Vec::from_iter(shapes)
    });
    let shapes_of_groups = Vec::from_iter(shapes_of_groups);
    recording.shapes.reserve(distinct.len());
    let mut describer = Describer::new(recording);
    for ((plane, role, _), example) in distinct {
        describer.describe(example, &planes[plane], role, recording)?;
    }
    let batches = decoded.into_par_iter().zip(shapes_of_groups).map(|(events::Decoded { mut batch, .. }, shapes)| {
        batch.shape.iter_mut().for_each(|group| *group = shapes[*group as usize]);
        batch
    });

    let any_start_ns = profile_starts_ns.iter().flatten().next().copied();
    let mut wall_clock_votes = 0;
    for (run, batch) in runs.iter().zip(batches.collect::<Vec<_>>()) {
        let is_absolute = run.timestamp_ns >= ABSOLUTE_FROM_NS;
        wall_clock_votes += batch.shape.len() as i64 * if is_absolute { 1 } else { -1 };
        let base_ns = profile_starts_ns[run.part].or(any_start_ns).filter(|_| !is_absolute).unwrap_or(0);
        let origin_ns = i128::from(base_ns) + i128::from(run.timestamp_ns);
        recording.batches.push(Batch { line: run.line, origin_ns, unit_ps: 1, ..batch });
    }
    recording.has_wall_clock = any_start_ns.is_some() || wall_clock_votes > 0;
    Ok(())
}

/// Keeps the text that the profiler wrote for people.
fn read_messages(spaces: &[SpaceOutline<'_>], recording: &mut Recording) {
    let Recording { source, warnings, host, .. } = recording;
    for space in spaces {
        let lists = [
            (&mut source.hostnames, &space.hostnames),
            (&mut source.errors, &space.errors),
            (&mut source.warnings, &space.warnings),
        ];
        for (kept, texts) in lists {
            kept.extend(texts.iter().map(|text| warnings.lossy(text).into_owned()));
        }
    }
    *host = source.hostnames.iter().find(|name| !name.is_empty()).cloned();

    let (dropped, other): (Vec<_>, Vec<_>) =
        source.warnings.iter().cloned().partition(|text| text.starts_with("Detected GPU events dropped"));
    warnings.add("profiler_error", source.errors.len(), source.errors.join("\n"));
    warnings.add("profiler_warning", other.len(), other.join("\n"));
    warnings.add("dropped_events", dropped.len(), dropped.join("\n"));
}

fn add_line(outline: &LineOutline<'_>, plane: &Metadata, recording: &mut Recording) -> (u32, LineRole) {
    let display_name = recording.warnings.lossy(outline.display_name).into_owned();
    let name = match recording.warnings.lossy(outline.name) {
        name if name.is_empty() => display_name.clone(),
        name => name.into_owned(),
    };
    let role = LineRole::of(plane.role, outline.id, &name);
    let is_thread = plane.role == PlaneRole::Host && !matches!(role, LineRole::Counters | LineRole::Derived);
    let line = Line {
        plane: plane.index,
        tid: is_thread.then(|| roles::thread_key(&name).unwrap_or(outline.id)),
        stream: (role == LineRole::Stream).then_some(outline.id),
        name,
        ..Line::default()
    };
    let LineOutline { id, display_id, duration_ps, .. } = *outline;
    (recording.add_line(line, LineSource { id, display_id, display_name, duration_ps }), role)
}
