//! `collectives`.

use datafusion::common::Result;
use planedb_schema::tables::TRACE_COLUMNS;
use planedb_storage::{TextTier, TraceReader};

use super::ranks::{self, Call};
use crate::analysis::computed::Job;
use crate::analysis::model::vocabulary::{self, Class};
use crate::analysis::model::{ALL_KINDS, DEVICE_WORK, Event, Stats, Trace};
use crate::analysis::row::row;
use crate::error::external;

/// PyTorch describes a collective on its kernel, or on a range this close above it.
const MAX_LEVELS_UP: usize = 4;

row! {
    /// One row for each communication kernel or op: NCCL's, RCCL's and XLA's. It reads the whole run, even where a
    /// filter shows one trace.
    ///
    /// Calls are matched among the traces that different ranks took at about the same time. The nth call of one
    /// collective, process group and step on each device are one, if every device has as many. Sends and receives
    /// are not matched. A trace that names no process groups counts as having one, so matches are wrong if it has
    /// several of one size. Traces with no steps must begin at the same call.
    pub(crate) struct Collective in "collectives" after TRACE_COLUMNS {
        /// The kernel or op.
        id: u32,
        /// Its name.
        name: String,
        /// `all_reduce`, `all_gather`, `reduce_scatter`, `all_to_all`, `broadcast`, `reduce`, `barrier`, `send`,
        /// `recv` or `send_recv`, if any name says.
        collective: Option<&'static str>,
        /// The process group's name and ranks.
        process_group: Option<String>,
        /// How many ranks the trace says that the group has.
        group_size: Option<i64>,
        /// The device.
        device: Option<i64>,
        /// The step.
        step: Option<i64>,
        /// When it started, by its own trace's clock.
        start_ns: i64,
        /// When it ended, likewise.
        end_ns: i64,
        /// `wait_ns + transfer_ns`.
        dur_ns: i64,
        /// The larger of its input and its output, if the trace says.
        bytes: Option<i64>,
        /// A number that matched calls share, unique in the run. Null, like the next six, for a call with no match.
        match_id: Option<i64>,
        /// How many calls were matched.
        members: Option<i64>,
        /// The shortest duration among them, which is that of the one that had nobody to wait for.
        transfer_ns: Option<i64>,
        /// The rest of its duration.
        wait_ns: Option<i64>,
        /// How long after the first of them it started, with the clocks corrected.
        late_ns: Option<i64>,
        /// For the last to start, how long the one before it waited for it. 0 for the others.
        held_ns: Option<i64>,
        /// Whether it was the last to start.
        is_last: Option<bool>,
        /// `bytes` over `transfer_ns`, or over `dur_ns` with no match, in gigabytes a second.
        algorithm_gbps: Option<f64>,
        /// That times the share of the data that crosses each link, as NCCL's tests count it.
        bus_gbps: Option<f64>,
        /// How far the trace's clock is ahead of the lowest rank's, or among three or more, of the middle one. It is
        /// the median difference between the ends of matched calls. No stored time is corrected by it.
        clock_offset_ns: Option<i64>,
        /// The median deviation of those differences.
        clock_error_ns: Option<i64>,
    }
}

pub(crate) fn compute(job: &mut Job) -> Result<()> {
    let (mut rows, mut calls) = (Vec::new(), Vec::new());
    for index in 0..job.traces.len() {
        if communicates(&job.traces[index]).map_err(external)? {
            rows.extend(read(&job.load(index, ALL_KINDS)?)?);
            calls.extend(rows[calls.len()..].iter().map(|row: &Collective| Call {
                trace: index,
                device: row.device,
                group: row.process_group.clone(),
                collective: row.collective,
                step: row.step,
                start: row.start_ns,
                end: row.end_ns,
            }));
        }
    }
    let summaries: Vec<_> = job.traces.iter().map(|trace| trace.summary()).collect();
    let matched = ranks::match_calls(&calls, &summaries);
    let offsets = ranks::clock_offsets(&calls, &matched, &summaries);

    for (members, match_id) in matched.iter().zip(0..) {
        let arrival = |index: usize| calls[index].start - offsets[calls[index].trace].map_or(0, |offset| offset.ns);
        let mut arrivals: Vec<_> = members.iter().map(|&index| (arrival(index), index)).collect();
        arrivals.sort_unstable();
        let [.., (before_last, waiter), (last, _)] = arrivals[..] else { continue };
        let transfer_ns = members.iter().map(|&index| rows[index].dur_ns).min().unwrap_or(0);
        let held_ns = (last - before_last).min(rows[waiter].dur_ns - transfer_ns);
        for &(arrival, index) in &arrivals {
            let (row, is_last) = (&mut rows[index], arrival > before_last);
            (row.match_id, row.members) = (Some(match_id), Some(members.len() as i64));
            (row.transfer_ns, row.wait_ns) = (Some(transfer_ns), Some(row.dur_ns - transfer_ns));
            (row.late_ns, row.is_last) = (Some(arrival - arrivals[0].0), Some(is_last));
            row.held_ns = Some(if is_last { held_ns } else { 0 });
        }
    }
    for (row, call) in rows.iter_mut().zip(&calls) {
        (row.clock_offset_ns, row.clock_error_ns) = offsets[call.trace].map(|it| (it.ns, it.error_ns)).unzip();
        let time = Some(row.transfer_ns.unwrap_or(row.dur_ns)).filter(|&ns| ns > 0);
        row.algorithm_gbps = row.bytes.zip(time).map(|(bytes, ns)| bytes as f64 / ns as f64);
        row.bus_gbps = row.algorithm_gbps.zip(bus_factor(row)).map(|(rate, factor)| rate * factor);
    }
    let mut rest = &rows[..];
    for calls in calls.chunk_by(|a, b| a.trace == b.trace) {
        job.emit(calls[0].trace, rest.split_off(..calls.len()).unwrap_or_default())?;
    }
    Ok(())
}

fn bus_factor(row: &Collective) -> Option<f64> {
    let others = || row.group_size.filter(|&size| size > 0).map(|size| (size - 1) as f64 / size as f64);
    match row.collective? {
        "all_reduce" => Some(2.0 * others()?),
        "all_gather" | "reduce_scatter" | "all_to_all" => others(),
        _ => Some(1.0),
    }
}

fn communicates(trace: &TraceReader) -> Result<bool, planedb_storage::Error> {
    let texts = trace.texts(TextTier::Names)?;
    Ok(trace.heads()?.iter().any(|head| vocabulary::class(head.kind, &texts[head.name]) == Some(Class::Comm)))
}

/// A trace's collectives in order of start, with what it alone says of them.
fn read(trace: &Trace) -> Result<Vec<Collective>> {
    let stats = Stats::of(trace)?;
    let mut works: Vec<_> = trace.timed(DEVICE_WORK).filter(|work| work.class() == Some(Class::Comm)).collect();
    works.sort_by_key(|work| work.start());
    let row = |work: Event<'_>| {
        let callers = std::iter::successors(Some(work), |event| event.parent()).take(MAX_LEVELS_UP + 1);
        let described = callers.clone().find(|&event| stats.has(event, "Collective name")).unwrap_or(work);
        let range = callers.clone().find(|event| event.name().starts_with("nccl:"));
        let names = [stats.text(described, "Collective name"), range.map(Event::name), Some(work.name()), work.op()];
        let collective = names.into_iter().flatten().find_map(vocabulary::collective);
        let group = ["Process Group Name", "Process Group Ranks"].map(|key| stats.text(described, key));
        // The range has only the input, which for a gather is the smaller.
        let input = range.filter(|_| collective != Some("all_gather")).and_then(|range| input_bytes(range, &stats));
        Ok(Collective {
            id: work.id(),
            name: work.short_name().to_owned(),
            collective,
            process_group: group.into_iter().flatten().map(str::to_owned).reduce(|name, ranks| name + " " + &ranks),
            group_size: stats.integer(described, "Group size")?,
            device: work.device(),
            step: work.step(),
            start_ns: trace.epoch(work.start()),
            end_ns: trace.epoch(work.end()),
            dur_ns: work.dur(),
            bytes: message_bytes(described, &stats)?.or(input),
            match_id: None,
            members: None,
            transfer_ns: None,
            wait_ns: None,
            late_ns: None,
            held_ns: None,
            is_last: None,
            algorithm_gbps: None,
            bus_gbps: None,
            clock_offset_ns: None,
            clock_error_ns: None,
        })
    };
    works.into_iter().map(row).collect()
}

fn message_bytes(event: Event<'_>, stats: &Stats) -> Result<Option<i64>> {
    let elements = stats.integer(event, "In msg nelems")?.max(stats.integer(event, "Out msg nelems")?);
    Ok(elements
        .zip(stats.text(event, "dtype").and_then(element_bytes))
        .and_then(|(count, size)| count.checked_mul(size)))
}

/// The size of a range's one tensor, which `record_shapes=True` records.
fn input_bytes(range: Event<'_>, stats: &Stats) -> Option<i64> {
    let [sizes]: [Vec<i64>; 1] = serde_json::from_str(stats.text(range, "Input Dims")?).ok()?;
    let [element]: [String; 1] = serde_json::from_str(stats.text(range, "Input type")?).ok()?;
    sizes.into_iter().try_fold(element_bytes(&element)?, i64::checked_mul)
}

/// The size of one of PyTorch's scalar types, by its own name or that in C++.
fn element_bytes(name: &str) -> Option<i64> {
    match name.trim_start_matches("c10::").to_lowercase().as_str() {
        "bool" | "byte" | "char" | "signed char" | "unsigned char" => Some(1),
        "bfloat16" | "half" | "short" | "short int" => Some(2),
        "float" | "int" => Some(4),
        "complexfloat" | "double" | "long" | "long int" => Some(8),
        "complexdouble" => Some(16),
        other => other.starts_with("float8").then_some(1),
    }
}
