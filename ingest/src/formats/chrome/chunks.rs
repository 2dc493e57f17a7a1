//! Scans a long JSON array of objects in parallel.
//!
//! A chunk starts at a guess: the first `},{` after some offset. It counts only if the chunk before it ends exactly
//! there, and is otherwise scanned again from the true position.

use rayon::prelude::*;

pub(in crate::formats) const CHUNK_BYTES: usize = 1 << 20;
/// How many chunks each thread scans before their objects are taken, which bounds the memory.
const CHUNKS_IN_A_WAVE: usize = 8;

/// Why a scan stopped, and where.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::formats) enum Stop {
    /// At an object that belongs to the next chunk.
    Next(usize),
    /// After the array's `]`.
    Closed(usize),
    /// At the end of the file, between objects.
    Unclosed,
    /// Within an object that cannot be read, as at the end of a file that is cut short.
    Cut,
}

/// Passes to `take`, in order, what `scan` makes of each chunk from `start` to the end of the array. `scan` reads the
/// objects that begin from one offset and before another. `release` is given the text that has been scanned.
///
/// It never stops with `Next`.
pub(in crate::formats) fn read<C: Send>(
    text: &[u8],
    mut start: usize,
    scan: impl Fn(&[u8], usize, usize) -> (C, Stop) + Sync,
    mut take: impl FnMut(C) + Send,
    release: impl Fn(&[u8]),
) -> Stop {
    let mut ready = Vec::new();
    // The waves grow, so that little is scanned beyond the end of a short array.
    let mut chunks = 1;
    loop {
        chunks = (2 * chunks).min(CHUNKS_IN_A_WAVE * rayon::current_num_threads());
        let offsets = (1..=chunks).map(|index| start + index * CHUNK_BYTES);
        let ranges: Vec<_> =
            offsets.map(|end| end - CHUNK_BYTES..end).filter(|range| range.start <= text.len()).collect();
        let scan_guess = |range: &std::ops::Range<usize>| {
            let guess = if range.start == start { Some(start) } else { guess_start(text, range.clone()) };
            guess.map(|guess| (guess, scan(text, guess, range.end)))
        };
        let (guesses, ()) = rayon::join(
            || ranges.par_iter().with_max_len(1).map(scan_guess).collect::<Vec<_>>(),
            || ready.drain(..).for_each(&mut take),
        );
        release(&text[start..text.len().min(start + ranges.len() * CHUNK_BYTES)]);

        for (range, guess) in ranges.iter().zip(guesses) {
            let right_guess = guess.filter(|(guess, _)| *guess == start).map(|(_, scanned)| scanned);
            let (chunk, stop) = right_guess.unwrap_or_else(|| scan(text, start, range.end));
            ready.push(chunk);
            let Stop::Next(next) = stop else {
                ready.into_iter().for_each(take);
                return stop;
            };
            start = next;
        }
    }
}

fn guess_start(text: &[u8], range: std::ops::Range<usize>) -> Option<usize> {
    let window = &text[range.start..range.end.min(text.len())];
    let follows_an_object = |&at: &usize| {
        text[..at].trim_ascii_end().strip_suffix(b",").is_some_and(|it| it.trim_ascii_end().ends_with(b"}"))
    };
    memchr::memchr_iter(b'{', window).map(|offset| range.start + offset).find(follows_an_object)
}
