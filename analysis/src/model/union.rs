//! The union of some intervals.

use std::sync::Arc;

/// The running length is kept for one span in this many. The others are summed when they are needed.
const SPANS_IN_A_GROUP: usize = 8;

/// Disjoint intervals in order, which tell how much of any window they cover. A clone shares them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Union {
    spans: Arc<Vec<(i64, i64)>>,
    /// For each group of spans, its start and the length of the spans before it.
    groups: Arc<[(i64, i64)]>,
}

impl Union {
    pub(crate) fn of(spans: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let mut spans = spans.into_iter().collect();
        merge_spans(&mut spans);
        let mut sum = 0;
        let groups = spans.chunks(SPANS_IN_A_GROUP).map(|group| {
            let before = sum;
            sum += group.iter().map(|(start, end)| end - start).sum::<i64>();
            (group[0].0, before)
        });
        Self { groups: groups.collect(), spans: Arc::new(spans) }
    }

    /// The union of these intervals and some more.
    pub(crate) fn with(&self, more: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let mut more = more.into_iter().peekable();
        if more.peek().is_none() { self.clone() } else { Self::of(self.spans().chain(more)) }
    }

    fn until(&self, time: i64) -> i64 {
        let Some(group) = self.groups.partition_point(|&(start, _)| start < time).checked_sub(1) else { return 0 };
        let spans = self.spans[group * SPANS_IN_A_GROUP..].iter().take(SPANS_IN_A_GROUP);
        self.groups[group].1 + spans.map(|&(start, end)| end.min(time) - start.min(time)).sum::<i64>()
    }

    pub(crate) fn within(&self, start: i64, end: i64) -> i64 {
        self.until(end) - self.until(start)
    }

    pub(crate) fn length(&self) -> i64 {
        self.until(i64::MAX)
    }

    pub(crate) fn spans(&self) -> impl ExactSizeIterator<Item = (i64, i64)> + Clone {
        self.spans.iter().copied()
    }

    /// The parts of a window that it covers.
    pub(crate) fn parts_of(&self, (start, end): (i64, i64)) -> impl Iterator<Item = (i64, i64)> {
        let from = &self.spans[self.spans.partition_point(|span| span.1 <= start)..];
        from.iter().take_while(move |span| span.0 < end && start < end).map(move |it| (it.0.max(start), it.1.min(end)))
    }

    /// The parts of a window that it does not cover.
    pub(crate) fn holes_in(&self, (start, end): (i64, i64)) -> impl Iterator<Item = (i64, i64)> {
        let covered = self.parts_of((start, end)).chain([(end, end)]);
        let holes = covered.scan(start, |free_from, part| Some((std::mem::replace(free_from, part.1), part.0)));
        holes.filter(|(start, end)| start < end)
    }
}

/// Sorts intervals, joins those that touch, and drops the empty ones.
pub fn merge_spans(spans: &mut Vec<(i64, i64)>) {
    spans.retain(|(start, end)| start < end);
    // The stable sort merges sorted runs, and each line is one.
    spans.sort();
    spans.dedup_by(|next, last| {
        let touches = next.0 <= last.1;
        if touches {
            last.1 = last.1.max(next.1);
        }
        touches
    });
}
