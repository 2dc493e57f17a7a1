//! How Paddle's JSON differs from other Chrome JSON.

use crate::formats::assemble::Assembler;

fn without_row_suffix(text: &str) -> Option<&str> {
    text.strip_suffix("(Python)").or_else(|| text.strip_suffix("(C++)"))
}

/// Paddle draws each thread as two rows, `12(Python)` and `12(C++)`.
pub(in crate::formats) fn thread_of_row(tid: &str) -> Option<i64> {
    without_row_suffix(tid)?.parse().ok()
}

/// The name in `thread 12:MainThread(Python)`. Any other text stays as it is.
pub(in crate::formats) fn thread_name(row: &str) -> &str {
    without_row_suffix(row).and_then(|row| row.strip_prefix("thread ")?.split_once(':')).map_or(row, |(_, name)| name)
}

/// Strips the ending of `matmul[78.318 us]`.
pub(in crate::formats) fn without_duration(name: &str) -> &str {
    let bare = name.strip_suffix(" us]").or_else(|| name.strip_suffix(" ms]")).and_then(|it| it.rsplit_once('['));
    bare.filter(|(_, duration)| duration.parse::<f64>().is_ok()).map_or(name, |(bare, _)| bare)
}

/// Spans that wait for the time of the trace's first event.
///
/// `ts` is cut to whole microseconds, so that children can seem to outlast their parents, while
/// `start_time` is exact but counts from that first event. Each span bounds its time from below, and
/// together they find it to within a few nanoseconds.
#[derive(Default)]
pub(in crate::formats) struct JsonEvents {
    origin_ns: Option<i128>,
    /// Each span's line, shape, count of numbers, offset and duration.
    spans: Vec<(u32, u32, usize, i128, i64)>,
    numbers: Vec<i64>,
}

impl JsonEvents {
    pub(in crate::formats) fn hold(
        &mut self,
        line: u32,
        shape: u32,
        numbers: &[i64],
        ts_ns: i128,
        offset_ns: i128,
        dur_ns: i64,
    ) {
        self.origin_ns = self.origin_ns.max(Some(ts_ns - offset_ns));
        self.spans.push((line, shape, numbers.len(), offset_ns, dur_ns));
        self.numbers.extend_from_slice(numbers);
    }

    pub(in crate::formats) fn add_events(&mut self, assembler: &mut Assembler) {
        let Self { origin_ns, spans, numbers } = std::mem::take(self);
        let mut numbers = &numbers[..];
        for (line, shape, count, offset_ns, dur_ns) in spans {
            let own = numbers.split_off(..count).unwrap_or_default();
            assembler.push(line, shape, own, origin_ns.map(|origin| origin + offset_ns), dur_ns);
        }
    }
}
