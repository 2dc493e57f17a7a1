//! Infers steps from a range that the user has put around each iteration.
//!
//! - The range must occur at least three times without overlap. It must hold 90% of the launches from its first
//!   occurrence to its last, and half of all the process's launches.
//! - A range is named like a step if its name contains `step`, `iter`, `batch` or `train`. Digits in such a name are
//!   ignored, and such a range is preferred, the outermost first. Any other range must not lie inside another.
//! - A library's ranges, such as those of NCCL, cuBLAS or FSDP, are never steps. Neither is a name with `layer`,
//!   `block` or `micro`, nor a range on a thread that launches no kernels.
//! - If an optimizer ran, each occurrence must hold the same number of updates, and no update may lie between two.

use std::collections::BTreeMap;
use std::ops::Range;

use planedb_schema::{Context, Events, Kind, Shape, TextId, UNTIMED};

use super::beats::Beat;
use crate::link::rows;
use crate::link::schedule::Schedule;
use crate::recording::{Interner, Recording};

const MIN_REPEATS: usize = 3;
/// The share of the beats, from its first occurrence to its last, that a range must hold.
const MIN_COVERAGE: f64 = 0.9;

const STEP_WORDS: [&str; 4] = ["step", "iter", "batch", "train"];
/// A range with one of these words is a part of an iteration, however often it repeats.
const PART_WORDS: [&str; 3] = ["layer", "block", "micro"];
/// Lower-case prefixes of the names or NVTX domains of the ranges that libraries put around their own calls.
const LIBRARIES: [&str; 24] = [
    "## ",
    "[pl]",
    "cccl",
    "cub::",
    "cublas",
    "cudnn",
    "cufft",
    "cusolver",
    "cusparse",
    "deepspeed",
    "distributeddataparallel",
    "enumerate(dataloader)",
    "fsdp",
    "gloo",
    "gpu_model_runner",
    "libcudf",
    "megatron.core.",
    "mpi",
    "nccl",
    "nvshmem",
    "nvte",
    "optimizer",
    "rccl",
    "thrust::",
];

/// What the occurrences of one range share: whether it is named like a step, and its name without a step's number.
type Family = (bool, TextId);

/// The family of each shape that can be a step.
pub(super) struct Candidates(Vec<Option<Family>>);

impl Candidates {
    pub(super) fn new(recording: &Recording) -> Self {
        let texts = &recording.texts;
        let mut names = Interner::default();
        let is_library = |name: &str| LIBRARIES.iter().any(|it| name.to_ascii_lowercase().starts_with(it));
        let family = |shape: &Shape| {
            let name = (shape.kind == Kind::Annotation).then(|| texts[shape.name].to_ascii_lowercase())?;
            let domain = shape.stats.iter().find(|stat| &texts[stat.key] == "domain").and_then(|it| it.value.as_text());
            let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
            if is_library(&name) || domain.is_some_and(|domain| is_library(&texts[domain])) || has_any(&PART_WORDS) {
                return None;
            }
            let is_step = has_any(&STEP_WORDS);
            Some((is_step, names.intern(&name.replace(|it: char| is_step && it.is_ascii_digit(), ""))))
        };
        Self(recording.shapes.shapes.iter().map(family).collect())
    }

    /// In order of time, the rows of the range that is a process's step. One inside another must be named like a step.
    ///
    /// Of several that are named so, the outermost is taken, since the others are its parts.
    pub(super) fn best<'a>(
        &self,
        recording: &Recording,
        schedule: &Schedule<'_>,
        events: &Events,
        context_of: &(impl Fn(u32) -> &'a Context + Sync),
        beats: &[Beat],
        updates: &[usize],
    ) -> Option<Vec<u32>> {
        let mut families: BTreeMap<Family, Vec<_>> = BTreeMap::new();
        let lines = recording.tracks.iter().map(|track| &track.line);
        for row in
            lines.filter(|line| line.plane == beats[0].plane && self.0.iter().any(Option::is_some)).flat_map(rows::of)
        {
            let is_outermost =
                || schedule.parent(row as u32).is_none_or(|parent| context_of(parent).annotation.is_none());
            let family = self.0[events.shape[row] as usize].filter(|&(is_step, _)| is_step || is_outermost());
            if let Some(family) = family.filter(|_| events.start_ps[row] != UNTIMED) {
                let start_ps = events.start_ps[row];
                families.entry(family).or_default().push((start_ps, start_ps + events.dur_ps[row], row as u32));
            }
        }
        let steps = families.into_iter().filter_map(|((is_step, _), spans)| {
            let spans = as_steps(spans, beats).filter(|spans| agree_with_updates(spans, beats, updates, is_step))?;
            let length: i64 = spans.iter().map(|(start, end, _)| end - start).sum();
            launch_their_work(&spans, beats, recording).then_some(((is_step, length), spans))
        });
        steps.max_by_key(|(rank, _)| *rank).map(|(_, spans)| spans.into_iter().map(|(.., row)| row).collect())
    }
}

/// The start, the end and the row of one occurrence.
type Span = (i64, i64, u32);

/// The positions of the beats that start in some time.
fn beats_in(beats: &[Beat], start: i64, end: i64) -> Range<usize> {
    beats.partition_point(|beat| beat.start_ps < start)..beats.partition_point(|beat| beat.start_ps < end)
}

/// Accepts the occurrences of a range as steps if they do not overlap and hold nearly all the work.
fn as_steps(mut spans: Vec<Span>, beats: &[Beat]) -> Option<Vec<Span>> {
    let count = |start, end| beats_in(beats, start, end).len();
    spans.sort_by_key(|&(start, end, row)| (start, !end, row));
    spans.dedup_by(|inner, outer| inner.1 <= outer.1);
    spans.retain(|&(start, end, _)| count(start, end) > 0);
    let takes_turns = spans.len() >= MIN_REPEATS && spans.windows(2).all(|pair| pair[0].1 <= pair[1].0);
    let held: usize = spans.iter().map(|&(start, end, _)| count(start, end)).sum();
    let holds_all = held as f64 >= MIN_COVERAGE * count(spans.first()?.0, spans.last()?.1) as f64;
    let work = |beats: &[Beat]| beats.iter().map(|beat| u64::from(beat.count)).sum::<u64>();
    let is_most = || 2 * spans.iter().map(|it| work(&beats[beats_in(beats, it.0, it.1)])).sum::<u64>() >= work(beats);
    (takes_turns && holds_all && is_most()).then_some(spans)
}

/// No update may lie between two occurrences, and each whole one must hold as many as the others. Only a range that is
/// named like a step may hold several, as with two optimizers, since any other could be an epoch.
fn agree_with_updates(spans: &[Span], beats: &[Beat], updates: &[usize], is_step: bool) -> bool {
    let count = |start, end| {
        let Range { start, end } = beats_in(beats, start, end);
        updates.partition_point(|&after| after <= end) - updates.partition_point(|&after| after <= start)
    };
    let counts: Vec<_> = spans[1..spans.len() - 1].iter().map(|&(start, end, _)| count(start, end)).collect();
    let is_even = counts.iter().all(|&count| count == counts[0]) && (is_step || counts[0] <= 1);
    let is_apart = counts[0] == 0 && count(spans[0].0, i64::MAX) > 0;
    is_even && !is_apart && spans.windows(2).all(|pair| count(pair[0].1, pair[1].0) == 0)
}

/// Whether the range's own thread launches the work. A data loader's thread can also have a range open all the time,
/// but it launches no kernels.
fn launch_their_work(spans: &[Span], beats: &[Beat], recording: &Recording) -> bool {
    spans.iter().any(|&(start, end, row)| {
        let thread = &recording.tracks[recording.tracks.partition_point(|it| it.line.rows.end <= row)].line.rows;
        beats[beats_in(beats, start, end)].iter().any(|beat| beat.is_kernel && thread.contains(&beat.row))
    })
}
