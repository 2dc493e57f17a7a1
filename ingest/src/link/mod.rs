//! Turns a recording into a linked trace, by rules that are the same for every format.
//!
//! Each stage is a pass over fixed-width columns, with no recursion. Until the last stage, events are identified by
//! their rows. `docs/linking.md` gives users an overview, and each stage's module states its own rules:
//!
//! - [`clock`]: when the trace starts, and which events are untimed.
//! - [`nest`]: the parents and self times of the events on a thread.
//! - [`launch`]: the call that launched each piece of device work.
//! - [`edges`], [`autograd`], [`external_ids`] and [`streams`]: the links between events.
//! - [`attribute`]: the code that each event belongs to.
//! - [`steps`], [`marks`] and [`infer`]: the step that each event belongs to.

mod anchors;
mod attribute;
mod autograd;
mod clock;
mod edges;
mod external_ids;
mod forest;
mod infer;
mod launch;
mod launch_shapes;
mod marks;
mod nest;
mod pieces;
mod refine;
mod rows;
mod schedule;
mod steps;
mod streams;
mod tree;

use planedb_schema::{
    Events, Extent, Graphs, LINK_VERSION, Link, LinkKind, LinkedTrace, Summary, floor_ns, remove_environment,
};
use rayon::prelude::*;

use self::forest::Forest;
use self::schedule::{Carries, Cause, Schedule};
use crate::Error;
use crate::graphs::{self, Windows};
use crate::ranks::rank_in_name;
use crate::recording::Recording;

/// Links a recording. One with no wall clock starts at `start_time_ns`, else when it was ingested.
pub(crate) fn link(
    mut recording: Recording,
    mut summary: Summary,
    start_time_ns: Option<i64>,
) -> Result<LinkedTrace, Error> {
    let clock = clock::settle(&mut recording, start_time_ns, summary.ingested_ns);
    let mut events = rows::gather(&mut recording, clock.origin_ns)?;

    let threads = nest::Threads::of(&recording.tracks, &events);
    let mut parents = nest::nest(&threads, &recording.shapes, &mut events);
    let forest = Forest { tracks: &recording.tracks, shapes: &recording.shapes, events: &events, parents: &parents };
    let mut arrows = anchors::bind(&recording.arrows, clock.origin_ns, forest, &mut recording.warnings);
    arrows.append(&mut recording.links);
    let lines = recording.tracks.iter().map(|track| &track.line);
    let windows = Windows::find(lines, &recording.shapes.shapes, &recording.texts, &events, summary.source.as_deref());
    let calls = launch::attach(&mut recording, &events, &windows, &mut arrows, &mut parents);
    refine::refine_kinds(&threads, &parents, &mut recording, &mut events);
    launch_shapes::mend(&mut recording, &parents, &mut events);

    let mut links = edges::connect(&mut recording, &threads, &events, &parents);
    links.append(&mut arrows);
    let processes = recording.processes();
    let forest = Forest { tracks: &recording.tracks, shapes: &recording.shapes, events: &events, parents: &parents };
    external_ids::link_stray_launches(forest, &mut links);
    streams::link_waits(forest, &processes, calls, &mut links);
    streams::warn_of_overruns(forest, &mut recording.warnings);
    let mut causes = autograd::link_backward(forest, &mut links);
    let carriers = links.iter().filter(|link| matches!(link.kind, LinkKind::Context | LinkKind::Flow));
    causes.extend(carriers.map(|&Link { to, from, .. }| Cause { to, from, carries: Carries::Everything }));
    causes.par_sort();

    let order = tree::parents_first(threads, &parents, &recording.shapes, &events);
    let ((contexts, context, steps), numbering) = rayon::join(
        || {
            let schedule = Schedule::new(&order, &parents, causes);
            let (contexts, context) = attribute::attribute(&mut recording, &schedule, &events);
            let context_of = |row: u32| &contexts[context[row as usize] as usize];
            let steps = steps::assign(&mut recording, &schedule, &events, &windows, &context_of);
            (contexts, context, steps)
        },
        || tree::number(&order, &parents),
    );
    steps::mark(&steps.marks, &mut recording.shapes, &mut events);
    summary.steps_inferred = steps.are_inferred;
    let is_capture = windows.only_captures() && steps.of_rows.is_empty();
    summary.graphs = Graphs { has_captures: !windows.all.is_empty(), is_capture, ..Graphs::default() };
    let tree::Numbering { id, parent_id, descendants, depth } = numbering;
    let events = Events { context, step: steps.of_rows, id, parent_id, descendants, depth, ..events };

    for link in &mut links {
        *link = Link { from: events.id[link.from as usize], to: events.id[link.to as usize], ..*link };
    }
    links.par_sort_unstable();
    links.dedup();

    let Recording { format, texts, planes, tracks, shapes, mut source, mut warnings, .. } = recording;
    let lines = rows::measure(tracks, &shapes, &events);
    let extent = lines.iter().filter_map(|line| line.extent).reduce(Extent::union);
    warnings.add("no_events", usize::from(events.id.is_empty()), "The trace has no events.");

    let mut texts = texts.finish();
    let mut shapes = shapes.shapes;
    let message = "The trace held the job's environment variables, which can hold tokens and passwords. They were \
                   removed, apart from a few that explain performance.";
    warnings.add("environment_removed", remove_environment(&mut shapes, &mut source, &mut texts), message);

    summary.format = format.to_owned();
    summary.start_ns = clock.start_ns;
    summary.end_ns = clock.start_ns + extent.map_or(0, |extent| floor_ns(extent.end_ps));
    summary.events = events.id.len() as u64;
    summary.link_version = LINK_VERSION;
    summary.warnings = warnings.finish();
    summary.rank = summary.rank.or_else(|| rank_in_name(summary.source.as_deref()?));
    let mut trace = LinkedTrace { summary, texts, planes, lines, shapes, contexts, events, links, source };
    if windows.has_replays() {
        graphs::pair(&mut trace, &[]);
    }
    Ok(trace)
}
