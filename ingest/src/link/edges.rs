//! Finds the links by which one event hands work to another.
//!
//! A `context` link leads from each producer of an id to each consumer of it, from the event that handed a task to a
//! thread pool to each outermost event of that task, and from a TPU's step or module to each outermost module or op
//! that starts during it. A `flow` link follows an arrow in the source, unless that arrow is a launch.

use planedb_schema::{Events, Link, LinkKind, NO_EVENT, UNTIMED};
use rayon::prelude::*;

use super::nest::Threads;
use super::pieces::Pieces;
use super::rows;
use crate::recording::{Recording, Region, Shapes, Side, Track};

/// A key that would make more links than this makes none. Users reuse ids, and every producer of an id is linked to
/// every consumer, so the number of links can be quadratic.
const MAX_LINKS_OF_ONE_KEY: usize = 4096;

/// Gives the links between rows, some perhaps twice.
pub(super) fn connect(recording: &mut Recording, threads: &Threads, events: &Events, parents: &[u32]) -> Vec<Link> {
    let ((mut links, mut skipped), members) = rayon::join(
        || match_ports(&recording.tracks, &recording.shapes, events),
        || region_members(threads, &recording.shapes, events, parents),
    );
    links.par_sort_unstable();
    skipped += extend_into_regions(&mut links, &members);
    for track in &recording.tracks {
        link_to_covers(track, &recording.tracks, events, parents, &mut links);
    }

    let message = format_args!(
        "Some context ids are shared by so many events that each would make over {MAX_LINKS_OF_ONE_KEY} links. \
         Those links were left out. Give each hand-over an id of its own."
    );
    recording.warnings.add("context_skipped", skipped, message);
    links
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Endpoint {
    rule: u8,
    kind: LinkKind,
    key: [i64; 4],
    side: Side,
    row: u32,
}

impl Default for Endpoint {
    fn default() -> Self {
        Self { rule: 0, kind: LinkKind::Context, key: [0; 4], side: Side::Producer, row: 0 }
    }
}

/// Links each producer to each consumer of its key. Also gives how many keys were skipped.
fn match_ports(tracks: &[Track], shapes: &Shapes, events: &Events) -> (Vec<Link>, usize) {
    let ports = shapes.map(|_, hints| &hints.ports[..]);
    if ports.iter().all(|ports| ports.is_empty()) {
        return (Vec::new(), 0);
    }
    let endpoints_of = |row: usize| {
        ports[events.shape[row] as usize].iter().map(move |port| {
            let mut key = port.key.map(|part| part.resolve(events.numbers_of(row)).as_i64().unwrap_or(i64::MIN));
            key[0] &= port.mask;
            Endpoint { rule: port.rule, kind: port.kind, key, side: port.side, row: row as u32 }
        })
    };
    let mut endpoints = Pieces::of(tracks).collect(|piece| piece.rows.clone().flat_map(endpoints_of));
    endpoints.par_sort();

    let mut links = Vec::new();
    let mut skipped = 0;
    for group in endpoints.chunk_by(|a, b| (a.rule, a.kind, a.key) == (b.rule, b.kind, b.key)) {
        let (producers, consumers) = group.split_at(group.partition_point(|end| end.side == Side::Producer));
        if producers.len().saturating_mul(consumers.len()) > MAX_LINKS_OF_ONE_KEY {
            skipped += 1;
            continue;
        }
        for consumer in consumers {
            let others = producers.iter().filter(|producer| producer.row != consumer.row);
            links.extend(others.map(|producer| Link { from: producer.row, to: consumer.row, kind: consumer.kind }));
        }
    }
    (links, skipped)
}

/// Pairs the start of each region with each outermost event in it, sorted.
fn region_members(threads: &Threads, shapes: &Shapes, events: &Events, parents: &[u32]) -> Vec<(u32, u32)> {
    let regions = shapes.map(|_, hints| hints.region);
    if regions.iter().all(Option::is_none) {
        return Vec::new();
    }
    let start_of = |row: u32| events.start_ps[row as usize];
    let region_of = |row: u32| regions[events.shape[row as usize] as usize];
    let members = threads.par_iter().flat_map_iter(|thread| {
        let timed = thread.iter().copied().take_while(|&row| start_of(row) != UNTIMED).enumerate();
        let mut markers = timed.clone().filter(|&(_, row)| region_of(row).is_some()).peekable();
        let mut open = Vec::new();
        let mut members = Vec::new();
        for (position, row) in timed.filter(|&(_, row)| region_of(row).is_none()) {
            // A span sorts before the instants at its own start, although they came first.
            let is_span = events.dur_ps[row as usize] > 0;
            let came_first =
                |&(at, marker): &(usize, u32)| at < position || (is_span && start_of(marker) == start_of(row));
            while let Some((_, marker)) = markers.next_if(came_first) {
                match region_of(marker) {
                    Some(Region::Start) => open.push(marker),
                    _ => drop(open.pop()),
                }
            }
            let parent = parents[row as usize];
            let is_outermost = |&&start: &&u32| parent == NO_EVENT || start_of(parent) < start_of(start);
            members.extend(open.last().filter(is_outermost).map(|&start| (start, row)));
        }
        members
    });
    let mut members: Vec<_> = members.collect();
    members.sort();
    members
}

/// Repeats the sorted links that reach a region's start for each of its members. Gives how many
/// regions were skipped.
fn extend_into_regions(links: &mut Vec<Link>, members: &[(u32, u32)]) -> usize {
    let mut added = Vec::new();
    let mut skipped = 0;
    for region in members.chunk_by(|a, b| a.0 == b.0) {
        let start = region[0].0;
        let incoming = &links[links.partition_point(|link| link.to < start)..];
        let incoming = &incoming[..incoming.partition_point(|link| link.to == start)];
        if incoming.len() > 1 && incoming.len().saturating_mul(region.len()) > MAX_LINKS_OF_ONE_KEY {
            skipped += 1;
            continue;
        }
        for &(_, to) in region {
            added.extend(incoming.iter().filter(|link| link.from != to).map(|link| Link { to, ..*link }));
        }
    }
    links.append(&mut added);
    skipped
}

/// Links each root event of a line to the event that is open at its start on the covering line, [`Track::within`].
fn link_to_covers(track: &Track, tracks: &[Track], events: &Events, parents: &[u32], links: &mut Vec<Link>) {
    let Some(outer) = track.within else { return };
    let timed = |track: &Track| rows::of(&track.line).take_while(|&row| events.start_ps[row] != UNTIMED);
    let end_of = |row: usize| events.start_ps[row] + events.dur_ps[row];
    let mut covers = timed(&tracks[outer as usize]).peekable();
    let mut open = Vec::new();
    for row in timed(track).filter(|&row| parents[row] == NO_EVENT) {
        let start = events.start_ps[row];
        while let Some(cover) = covers.next_if(|&cover| events.start_ps[cover] <= start) {
            open.push(cover);
        }
        while open.pop_if(|&mut cover| end_of(cover) < start).is_some() {}
        let cover = open.last().filter(|&&cover| start < end_of(cover) || events.dur_ps[row] == 0);
        links.extend(cover.map(|&cover| Link { from: cover as u32, to: row as u32, kind: LinkKind::Context }));
    }
}
