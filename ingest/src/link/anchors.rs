//! Turns the source's flow arrows, whose ends are a line and a time, into links between events.

use planedb_schema::Link;
use rayon::prelude::*;

use super::forest::Forest;
use crate::recording::{Anchor, Arrow, Warnings};

pub(super) fn bind(arrows: &[Arrow], origin_ns: i128, forest: Forest<'_>, warnings: &mut Warnings) -> Vec<Link> {
    let event = |Anchor { line, ns, next }| {
        let ps = i64::try_from((ns - origin_ns) * 1000).ok()?;
        if next { forest.next_from(line, ps) } else { forest.open_at(line, ps) }
    };
    let bind = |arrow: &Arrow| Some(Link { from: event(arrow.from)?, to: event(arrow.to)?, kind: arrow.kind });
    let mut links: Vec<_> = arrows.par_iter().filter_map(bind).collect();
    warnings.loose_flows(arrows.len() - links.len());
    links.retain(|link| link.from != link.to);
    links
}
