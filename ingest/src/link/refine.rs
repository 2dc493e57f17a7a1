//! Settles the kinds that depend on an event's place in the tree.

use foldhash::{HashMap, HashSet};
use planedb_schema::{Events, Kind, NO_EVENT};

use super::nest::Threads;
use crate::recording::{Label, Shapes};

pub(super) fn refine_kinds(threads: &Threads, parents: &[u32], shapes: &mut Shapes, events: &mut Events) {
    find_annotations(threads, parents, shapes, events);
    demote_graphs(parents, shapes, events);
}

/// A possible annotation is one if only the user's own frames and ranges are above it.
fn find_annotations(threads: &Threads, parents: &[u32], shapes: &mut Shapes, events: &mut Events) {
    if !shapes.hints.iter().any(|hints| hints.maybe_annotation) {
        return;
    }
    let traits =
        shapes.map(|shape, hints| (hints.maybe_annotation, matches!(shape.kind, Kind::Python | Kind::Annotation)));
    let mut is_users = vec![false; parents.len()];
    let mut variants = HashMap::default();
    for &row in &threads.order {
        let (shape, parent) = (&mut events.shape[row as usize], parents[row as usize]);
        let (maybe_annotation, surely_users) = traits[*shape as usize];
        let promote = maybe_annotation && (parent == NO_EVENT || is_users[parent as usize]);
        is_users[row as usize] = surely_users && (parent == NO_EVENT || is_users[parent as usize]) || promote;
        if promote {
            *shape = *variants.entry(*shape).or_insert_with(|| {
                shapes.add_variant(*shape, |shape, hints| {
                    shape.kind = Kind::Annotation;
                    hints.own.annotation = Label::Is(shape.name);
                })
            });
        }
    }
}

/// The record of a whole graph only restates its kernels, where those were recorded too.
fn demote_graphs(parents: &[u32], shapes: &mut Shapes, events: &mut Events) {
    let kinds = shapes.map(|shape, _| shape.kind);
    if !kinds.contains(&Kind::Graph) {
        return;
    }
    let launched = events.shape.iter().zip(parents).filter(|(_, parent)| **parent != NO_EVENT);
    let with_kernels: HashSet<_> =
        launched.filter(|(shape, _)| kinds[**shape as usize] == Kind::Kernel).map(|(_, launch)| launch).collect();
    let mut variants = HashMap::default();
    for (row, shape) in events.shape.iter_mut().enumerate() {
        if kinds[*shape as usize] == Kind::Graph && with_kernels.contains(&parents[row]) {
            let demote = || shapes.add_variant(*shape, |shape, _| shape.kind = Kind::Derived);
            *shape = *variants.entry(*shape).or_insert_with(demote);
            events.self_ns[row] = 0;
        }
    }
}
