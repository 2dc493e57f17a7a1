//! Shares the rows of a trace among threads, however unevenly its lines divide them.

use std::ops::Range;

use planedb_schema::Line;
use rayon::prelude::*;

use super::rows;
use crate::recording::Track;

/// Long enough that handing a piece to a thread costs little beside the pass over it.
pub(super) const ROWS_IN_A_PIECE: usize = 1 << 16;

/// Some consecutive rows of one line.
pub(super) struct Piece<'a> {
    pub line: &'a Line,
    pub rows: Range<usize>,
}

/// Every row of some consecutive lines, in order.
pub(super) struct Pieces<'a>(Vec<Piece<'a>>);

impl<'a> Pieces<'a> {
    pub(super) fn of(tracks: &'a [Track]) -> Self {
        let pieces = tracks.iter().flat_map(|Track { line, .. }| {
            let all = rows::of(line);
            let piece = move |start: usize| Piece { line, rows: start..all.end.min(start + ROWS_IN_A_PIECE) };
            rows::of(line).step_by(ROWS_IN_A_PIECE).map(piece)
        });
        Self(pieces.collect())
    }

    pub(super) fn par_iter(&self) -> impl IndexedParallelIterator<Item = &Piece<'a>> {
        self.0.par_iter().with_max_len(1)
    }

    /// Each piece with its own part of one of the trace's columns.
    pub(super) fn with<'b, T: Send>(
        &'b self,
        mut column: &'b mut [T],
    ) -> impl IndexedParallelIterator<Item = (&'b Piece<'a>, &'b mut [T])> {
        rows::split_off(&mut column, self.0.first().map_or(0, |first| first.rows.start));
        self.par_iter().zip(Vec::from_iter(self.0.iter().map(|piece| rows::split_off(&mut column, piece.rows.len()))))
    }

    /// The items of all pieces, in order. It counts them first, because a list that grows touches twice the memory.
    pub(super) fn collect<T, I>(&self, items: impl Fn(&Piece<'a>) -> I + Sync) -> Vec<T>
    where
        T: Clone + Default + Send,
        I: Iterator<Item = T>,
    {
        let counts: Vec<_> = self.par_iter().map(|piece| items(piece).count()).collect();
        let mut all: Vec<_> = rayon::iter::repeat_n(T::default(), counts.iter().sum()).collect();
        let mut rest = &mut all[..];
        let places = Vec::from_iter(counts.into_iter().map(|count| rows::split_off(&mut rest, count)));
        self.par_iter().zip(places).for_each(|(piece, places)| {
            places.iter_mut().zip(items(piece)).for_each(|(place, item)| *place = item);
        });
        all
    }
}
