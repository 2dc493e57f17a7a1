//! Ties the backward pass to the code that it differentiates, and to the thread that started it.
//!
//! A backward op is linked to its forward op by PyTorch's flow, or else by their sequence number if only one thread can
//! be meant.

use foldhash::{HashMap, HashSet};
use planedb_schema::{Link, LinkKind};

use super::forest::Forest;
use super::schedule::{Carries, Cause};
use crate::recording::{Autograd, AutogradRole};

/// Adds the backward links that the source drew no arrows for. Gives how attribution reaches the
/// backward ops.
pub(super) fn link_backward(forest: Forest<'_>, links: &mut Vec<Link>) -> Vec<Cause> {
    let (forward, backward): (Vec<_>, Vec<_>) =
        forest.hinted(|hints| hints.autograd).partition(|(_, it)| it.role == AutogradRole::Forward);
    let role = |row| forest.hints(row).autograd.map(|it| it.role);
    // The wrapper launches work for its op, so the two count as one.
    let outer = |row| match forest.parent(row) {
        Some(parent) if role(parent) == Some(AutogradRole::Wrapper) && role(row) != role(parent) => parent,
        _ => row,
    };
    let is_backward = |link: &&Link| link.kind == LinkKind::Backward;
    if backward.is_empty() && !links.iter().any(|link| is_backward(&link)) {
        return Vec::new();
    }

    let mut linked: HashSet<_> = links.iter().filter(is_backward).map(|link| outer(link.to)).collect();
    let forward_ops = ForwardOps::new(forest, &forward);
    // Last to first, so that an op comes before its wrapper.
    for &(to, Autograd { sequence, .. }) in backward.iter().rev() {
        if let (Some(sequence), false) = (forest.integer(to, sequence), linked.contains(&outer(to))) {
            linked.insert(outer(to));
            links.extend(forward_ops.find(to, sequence).map(|from| Link { from, to, kind: LinkKind::Backward }));
        }
    }
    let causes =
        links.iter().filter(is_backward).map(|it| Cause { to: outer(it.to), from: it.from, carries: Carries::Forward });
    let mut causes: Vec<_> = causes.collect();
    causes.sort();

    // A pass begins with the loss, which the thread that starts the pass has computed.
    let mut starters = HashMap::default();
    for cause in &causes {
        starters.entry(forest.line_of(cause.to)).or_insert_with(|| forest.line_of(cause.from));
    }
    let plane_of = |line: u32| forest.tracks[line as usize].line.plane;
    let mut stepping_threads = HashMap::default();
    for (row, _) in forest.hinted(|hints| hints.step) {
        stepping_threads.entry(plane_of(forest.line_of(row))).or_insert_with(|| forest.line_of(row));
    }
    for &(to, _) in backward.iter().filter(|&&(row, _)| outer(row) == row) {
        let line = forest.line_of(to);
        let starter = starters.get(&line).or_else(|| stepping_threads.get(&plane_of(line))).filter(|&&it| it != line);
        let caller = starter.and_then(|&starter| forest.open_at(starter, forest.start(to)));
        causes.extend(caller.map(|from| Cause { to, from, carries: Carries::Annotation }));
    }
    causes
}

/// Each forward op's plane, sequence number and row, sorted.
struct ForwardOps<'a>(Forest<'a>, Vec<(u32, i64, u32)>);

impl<'a> ForwardOps<'a> {
    fn new(forest: Forest<'a>, ops: &[(u32, Autograd)]) -> Self {
        let plane = |row| forest.tracks[forest.line_of(row) as usize].line.plane;
        let ops = ops.iter().filter_map(|&(row, op)| Some((plane(row), forest.integer(row, op.sequence)?, row)));
        let mut ops: Vec<_> = ops.collect();
        ops.sort();
        Self(forest, ops)
    }

    /// Finds the latest forward op with this sequence number before `backward`. It searches the one other thread that
    /// has such an op, or else the backward op's own thread. Every thread uses the same numbers, so the answer is
    /// ambiguous if two other threads have one.
    fn find(&self, backward: u32, sequence: i64) -> Option<u32> {
        let Self(forest, ops) = self;
        let own_line = forest.line_of(backward);
        let key = (forest.tracks[own_line as usize].line.plane, sequence);
        let ops = &ops[ops.partition_point(|it| (it.0, it.1) < key)..ops.partition_point(|it| (it.0, it.1) <= key)];

        let own_rows = &forest.tracks[own_line as usize].line.rows;
        let (before, rest) = ops.split_at(ops.partition_point(|it| it.2 < own_rows.start));
        let (own, after) = rest.split_at(rest.partition_point(|it| it.2 < own_rows.end));
        let thread = match (before, after) {
            ([], []) => own,
            ([], others) | (others, [])
                if forest.line_of(others[0].2) == forest.line_of(others[others.len() - 1].2) =>
            {
                others
            }
            _ => return None,
        };
        let latest = |ops: &[(u32, i64, u32)]| {
            Some(ops[..ops.partition_point(|it| forest.start(it.2) < forest.start(backward))].last()?.2)
        };
        latest(thread).or_else(|| latest(own))
    }
}
