//! Reads an XSpace: the profile of JAX or TensorFlow on GPUs, TPUs or CPUs.
//!
//! 1. [`outline`] finds the planes and lines, and cuts each line's events into runs.
//! 2. [`metadata`] interns each plane's names.
//! 3. [`events`] decodes the runs into columns, in parallel, and groups equal events.
//! 4. [`describe`] works out what each group means, once.

mod describe;
mod events;
mod hlo;
mod loops;
mod metadata;
mod outline;
mod ports;
mod roles;
mod stats;

use foldhash::HashMap;
use planedb_schema::xplane::{ABSOLUTE_FROM_NS, ENVIRONMENT_PLANE, PROFILE_START_STAT};
use planedb_schema::{Line, LineSource};
use rayon::prelude::*;

use self::describe::Describer;
use self::metadata::{Metadata, lossy};
use self::outline::{LineOutline, PlaneOutline, SpaceOutline};
use self::roles::{LineRole, PlaneRole};
use super::wire;
use crate::Error;
use crate::recording::{Batch, Recording};

pub(super) fn read(content: &[u8]) -> Result<Recording, Error> {
    let malformed = |error: wire::Malformed| error.locate("XPlane", content);
    let space = SpaceOutline::parse(content).map_err(malformed)?;
    if space.planes.is_empty() && space.errors.is_empty() && space.warnings.is_empty() {
        return Err(Error::Foreign {
            looks_like: "a protobuf with no planes in it",
            advice: "send the .xplane.pb file that the profiler wrote",
        });
    }
    read_space(&space).map_err(malformed)
}

/// Some events of one line, still encoded.
struct Run<'a> {
    plane: usize,
    line: u32,
    role: LineRole,
    timestamp_ns: i64,
    bytes: &'a [u8],
}

fn read_space(space: &SpaceOutline<'_>) -> wire::Result<Recording> {
    let mut recording = Recording { format: "xplane", ..Recording::default() };
    read_messages(space, &mut recording);
    let planes = space.planes.iter().map(|plane| Metadata::read(plane, &mut recording));
    let planes: Vec<_> = planes.collect::<wire::Result<_>>()?;
    let mut runs = Vec::new();
    for (outline, plane) in space.planes.iter().zip(&planes) {
        add_lines(outline, plane, &mut recording, &mut runs);
    }

    let decoded = runs.par_iter().with_max_len(1).map(|run| events::decode(run.bytes, &planes[run.plane]));
    let decoded: Vec<_> = decoded.collect();

    let profile_start_ns = profile_start_ns(&recording);
    let mut describer = Describer::new(&recording);
    let mut shapes = HashMap::default();
    let mut events_on_wall_clock = 0;
    for (run, decoded) in runs.iter().zip(decoded) {
        let events::Decoded { mut batch, groups } = decoded?;
        let mut shape_of_group = Vec::with_capacity(groups.len());
        for (key, example) in groups {
            shape_of_group.push(match shapes.entry((run.plane, run.role, key)) {
                std::collections::hash_map::Entry::Occupied(known) => *known.get(),
                new => {
                    let shape = describer.describe(example, &planes[run.plane], run.role, &mut recording)?;
                    *new.or_insert(shape)
                }
            });
        }
        batch.shape.iter_mut().for_each(|group| *group = shape_of_group[*group as usize]);

        let base_ns = if run.timestamp_ns >= ABSOLUTE_FROM_NS { Some(0) } else { profile_start_ns };
        events_on_wall_clock += if base_ns.is_some() { batch.shape.len() } else { 0 };
        let origin_ns = i128::from(base_ns.unwrap_or(0)) + i128::from(run.timestamp_ns);
        recording.batches.push(Batch { line: run.line, origin_ns, unit_ps: 1, ..batch });
    }
    let events: usize = recording.batches.iter().map(|batch| batch.shape.len()).sum();
    recording.has_wall_clock = profile_start_ns.is_some() || 2 * events_on_wall_clock > events;
    loops::mark_iterations(&mut recording);
    Ok(recording)
}

/// Keeps the text that the profiler wrote for people.
fn read_messages(space: &SpaceOutline<'_>, recording: &mut Recording) {
    let Recording { source, warnings, host, .. } = recording;
    let mut read = |list: &[&[u8]]| list.iter().map(|text| lossy(text, warnings).into_owned()).collect();
    source.hostnames = read(&space.hostnames);
    source.errors = read(&space.errors);
    source.warnings = read(&space.warnings);
    *host = source.hostnames.iter().find(|name| !name.is_empty()).cloned();

    let (dropped, other): (Vec<_>, Vec<_>) =
        source.warnings.iter().cloned().partition(|text| text.starts_with("Detected GPU events dropped"));
    warnings.add("profiler_error", source.errors.len(), source.errors.join("\n"));
    warnings.add("profiler_warning", other.len(), other.join("\n"));
    warnings.add("dropped_events", dropped.len(), dropped.join("\n"));
}

fn profile_start_ns(recording: &Recording) -> Option<i64> {
    let index = recording.planes.iter().position(|plane| plane.name == ENVIRONMENT_PLANE)?;
    let stats = &recording.source.planes[index].stats;
    let stat = stats.iter().rfind(|stat| &recording.texts[stat.key] == PROFILE_START_STAT)?;
    stat.value.as_i64().filter(|&start| start > 0)
}

fn add_lines<'a>(outline: &PlaneOutline<'a>, plane: &Metadata, recording: &mut Recording, runs: &mut Vec<Run<'a>>) {
    let first = recording.tracks.len();
    // Lines with one id are one timeline.
    let mut by_id = HashMap::default();
    for line in &outline.lines {
        let (index, role) = *by_id.entry(line.id).or_insert_with(|| add_line(line, plane, recording));
        let (plane, timestamp_ns) = (plane.index as usize, line.timestamp_ns);
        runs.extend(line.runs.iter().map(|&bytes| Run { plane, line: index, role, timestamp_ns, bytes }));
    }
    roles::relate_lines(plane.role, &mut recording.tracks, first);
}

fn add_line(outline: &LineOutline<'_>, plane: &Metadata, recording: &mut Recording) -> (u32, LineRole) {
    let display_name = lossy(outline.display_name, &mut recording.warnings).into_owned();
    let name = match lossy(outline.name, &mut recording.warnings) {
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
