//! Makes each piece of device work a child of the call that launched it.
//!
//! One call may own many kernels, as a graph launch does. Device work is never the child of other device work.
//!
//! - The call is the one with the work's correlation id. Ids match within one process. If a file does not say which
//!   process a GPU belongs to, the ids that only one process used decide it. Failing that, the work has no parent.
//! - A runtime call and the driver calls inside it may have the same id, and count as one launch.
//! - Separate calls may reuse an id, as when the counter wraps round. They can be told apart if they start at least a
//!   second apart, or if work with that id starts between them. The work then goes to the latest call before it.
//! - Otherwise the id is shared, as RCCL's are in some versions of ROCm, and so is a repeated id of 0. Work with a
//!   shared id gets no parent, and the trace gets the warning `correlation_shared`.
//! - Device work with no correlation id is launched by the host event from which a flow leads to it.

use foldhash::HashMap;
use planedb_schema::{Events, Field, Kind, Link, LinkKind, NO_EVENT, UNTIMED, Value};

use super::pieces::{Piece, Pieces};
use crate::graphs::Windows;
use crate::recording::{Recording, Warnings};

/// Stands for a missing correlation id, and for the process of a plane that names none.
const UNKNOWN: i64 = i64::MIN;
/// Work can seem to start this long before its call, because the two clocks differ.
const SKEW_PS: i64 = 1_000_000_000;
/// Calls that are this far apart have one id because the counter wrapped round or started again.
const REUSE_AFTER_PS: i64 = 1_000_000_000_000;

/// A call, or a piece of device work.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    correlation_id: i64,
    pid: i64,
    start_ps: i64,
    row: u32,
    plane: u32,
}

/// Every call, sorted.
pub(super) struct Calls(Vec<Entry>);

impl Calls {
    /// Finds the row of the call that a correlation id refers to, as seen from this process at this time.
    pub(super) fn find(&self, correlation_id: i64, pid: Option<i64>, at_ps: i64) -> Option<u32> {
        let calls = equal_range(&self.0, correlation_id, |call| call.correlation_id);
        Some(choose(of_process(calls, pid.unwrap_or(UNKNOWN))?, at_ps)?.row)
    }
}

fn equal_range(entries: &[Entry], value: i64, key: fn(&Entry) -> i64) -> &[Entry] {
    let rest = &entries[entries.partition_point(|entry| key(entry) < value)..];
    &rest[..rest.partition_point(|entry| key(entry) == value)]
}

/// Narrows the calls with one id to those that this process may have made. Returns `None` if that is ambiguous.
fn of_process(calls: &[Entry], pid: i64) -> Option<&[Entry]> {
    match calls {
        [first, .., last] if pid == UNKNOWN && first.pid != last.pid => None,
        _ if pid == UNKNOWN => Some(calls),
        _ => Some(match equal_range(calls, pid, |call| call.pid) {
            [] => equal_range(calls, UNKNOWN, |call| call.pid),
            own => own,
        }),
    }
}

/// Chooses among calls with the same id: the latest one that started by `at_ps`, or else the first.
fn choose(calls: &[Entry], at_ps: i64) -> Option<&Entry> {
    let (earlier, later) = calls.split_at(calls.partition_point(|call| call.start_ps <= at_ps));
    match (earlier.last(), later.first()) {
        (Some(last), Some(next))
            if next.start_ps.saturating_sub(SKEW_PS) < at_ps
                && last.start_ps < at_ps.saturating_sub(REUSE_AFTER_PS) =>
        {
            Some(next)
        }
        (last, next) => last.or(next),
    }
}

/// Describes why several calls of one process have the same id.
#[derive(Default)]
struct Repeats {
    /// How often the id was used again long after, as when the counter wraps round.
    reused: usize,
    /// Whether the calls with this id cannot be told apart. A profiler writes 0 when it has set no id.
    is_shared: bool,
}

impl Repeats {
    /// A runtime call and the driver calls inside it count as one. Calls that are close together can be told apart
    /// only if the work of each starts before the next call does. `work_starts` is sorted.
    fn among(calls: &[Entry], work_starts: &[i64], events: &Events) -> Self {
        let mut repeats = Self::default();
        let mut outer: Option<(i64, i64)> = None;
        for call in calls.iter().filter(|call| call.start_ps != UNTIMED) {
            let end = call.start_ps + events.dur_ps[call.row as usize];
            let is_answered = |since: i64| {
                work_starts
                    .get(work_starts.partition_point(|&start| start < since))
                    .is_some_and(|&it| it < call.start_ps)
            };
            let is_distinct = |since: i64| call.start_ps - since >= REUSE_AFTER_PS || is_answered(since);
            match outer {
                Some((_, outer_end)) if end <= outer_end => continue,
                Some((start, _)) if call.correlation_id == 0 || !is_distinct(start) => {
                    repeats.is_shared = true;
                }
                Some(_) => repeats.reused += 1,
                None => {}
            }
            outer = Some((call.start_ps, end));
        }
        repeats
    }
}

#[derive(Default)]
struct Counts {
    shared: usize,
    orphans: usize,
    ambiguous: usize,
    early: usize,
    idle: usize,
    reused: usize,
}

/// Makes a flow from the host to device work that work's launch, where the work has no correlation id. The flow is then
/// taken out of `arrows`. Of several such flows, the one that starts last comes from the launch itself.
fn attach_by_flows(recording: &Recording, events: &Events, arrows: &mut Vec<Link>, parents: &mut [u32]) {
    let shape = |row: u32| &recording.shapes.shapes[events.shape[row as usize] as usize];
    let is_launch = |link: &Link| {
        let is_from_host =
            !shape(link.from).launched && !matches!(shape(link.from).kind, Kind::Derived | Kind::Counter);
        link.kind == LinkKind::Flow && shape(link.to).launched && is_from_host && !shape(link.to).has_correlation_id()
    };
    let mut launches: Vec<_> = arrows.iter().copied().filter(is_launch).collect();
    launches.sort_by_key(|link| (events.start_ps[link.from as usize], link.from));
    for link in launches {
        parents[link.to as usize] = link.from;
    }
    arrows.retain(|link| !(is_launch(link) && parents[link.to as usize] == link.from));
}

/// Sets the parent of all device work whose call is in the trace.
pub(super) fn attach(
    recording: &mut Recording,
    events: &Events,
    windows: &Windows,
    arrows: &mut Vec<Link>,
    parents: &mut [u32],
) -> Calls {
    attach_by_flows(recording, events, arrows, parents);
    let (calls, work) = rayon::join(|| entries(recording, events, false), || entries(recording, events, true));
    let groups = || {
        let mut rest = &calls[..];
        work.chunk_by(|a, b| a.correlation_id == b.correlation_id).map(move |work| {
            let id = work[0].correlation_id;
            rest = &rest[rest.iter().take_while(|call| call.correlation_id < id).count()..];
            (&rest[..rest.iter().take_while(|call| call.correlation_id == id && id != UNKNOWN).count()], work)
        })
    };

    // If a file merges several processes, the ids that only one of them used show which process owns each GPU.
    let mut owners = HashMap::default();
    if calls.iter().any(|call| call.pid != calls[0].pid) {
        for (calls, work) in groups().filter(|(calls, _)| !calls.is_empty()) {
            match (of_process(calls, UNKNOWN), work) {
                (Some(&[call, ..]), [work]) => {
                    let owner = owners.entry(work.plane).or_insert(call.pid);
                    *owner = if *owner == call.pid { call.pid } else { UNKNOWN };
                }
                // Several processes' work on one GPU, as when each sees its own as number 0.
                (None, _) => {
                    let mut planes: Vec<_> = work.iter().map(|work| work.plane).collect();
                    planes.sort_unstable();
                    owners.extend(planes.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| (pair[0], UNKNOWN)));
                }
                _ => {}
            }
        }
    }

    let traits = recording.shapes.map(|shape, hints| (shape.kind, hints.launches));
    let traits_of = |entry: &Entry| traits[events.shape[entry.row as usize] as usize];
    let mut counts = Counts::default();
    let mut has_work = vec![false; parents.len()];
    for (calls, work) in groups() {
        let mut sharing = Vec::new();
        let mut work_starts = Vec::from_iter(work.iter().take_while(|_| calls.len() > 1).map(|work| work.start_ps));
        work_starts.sort_unstable();
        for calls in calls.chunk_by(|a, b| a.pid == b.pid).filter(|calls| calls.len() > 1) {
            let repeats = Repeats::among(calls, &work_starts, events);
            sharing.extend(repeats.is_shared.then_some(calls[0].pid));
            counts.reused += if repeats.is_shared { 0 } else { repeats.reused };
        }
        for work in work {
            if parents[work.row as usize] != NO_EVENT {
                continue;
            }
            let pid = if work.pid == UNKNOWN { owners.get(&work.plane).copied().unwrap_or(UNKNOWN) } else { work.pid };
            let is_work = usize::from(traits_of(work).0 != Kind::Sync);
            match of_process(calls, pid).map(|calls| choose(calls, work.start_ps)) {
                None => counts.ambiguous += is_work,
                Some(None) => counts.orphans += is_work,
                Some(Some(call)) if sharing.binary_search(&call.pid).is_ok() => counts.shared += is_work,
                Some(Some(call)) => {
                    parents[work.row as usize] = call.row;
                    counts.early += if work.start_ps != UNTIMED && work.start_ps < call.start_ps { is_work } else { 0 };
                }
            }
        }
        for call in calls {
            has_work[call.row as usize] =
                work[0].pid == UNKNOWN || of_process(work, call.pid).is_none_or(|own| !own.is_empty());
        }
    }
    let is_captured = |call: &Entry| windows.open_at(call.plane, call.start_ps).next().is_some();
    counts.idle =
        calls.iter().filter(|call| traits_of(call).1 && !has_work[call.row as usize] && !is_captured(call)).count();
    counts.report(&mut recording.warnings);
    Calls(calls)
}

/// Returns the sorted entries of all device work if `work` is set, and otherwise those of all calls.
fn entries(recording: &Recording, events: &Events, work: bool) -> Vec<Entry> {
    let ids = recording.shapes.map(|shape, _| {
        let id =
            shape.fields.iter().find(|(field, _)| *field == Field::CorrelationId).map_or(Value::Null, |&(_, id)| id);
        (if work { shape.launched } else { shape.kind == Kind::Runtime && !shape.launched }).then_some(id)
    });
    let processes = recording.processes();
    let ids = &ids;
    let mut entries = Pieces::of(&recording.tracks).collect(|Piece { line, rows }| {
        let plane = line.plane;
        // Hosts that have names and no pids are still different processes, unless they are planes of one XSpace.
        let stand_in = if work || recording.is_one_process { UNKNOWN } else { UNKNOWN + 1 + i64::from(plane) };
        let pid = processes[plane as usize].unwrap_or(stand_in);
        rows.clone().filter_map(move |row| {
            let correlation_id =
                ids[events.shape[row] as usize]?.resolve(events.numbers_of(row)).as_i64().unwrap_or(UNKNOWN);
            Some(Entry { correlation_id, pid, start_ps: events.start_ps[row], row: row as u32, plane })
        })
    });
    entries.sort();
    entries
}

impl Counts {
    fn report(self, warnings: &mut Warnings) {
        let message = "Some device work has no launch in the trace, so it has no parent and inherits nothing. \
                       It was probably launched before the recording began.";
        warnings.add("work_without_launch", self.orphans, message);
        let message = "Several processes in this file use the same correlation ids, and nothing says whose each GPU is, \
                       so some device work has no parent. Send each rank's own file.";
        warnings.add("ambiguous_launch", self.ambiguous, message);
        let message = "Several launches share a correlation id, as those of RCCL do in some versions of ROCm. \
                       The id cannot tell them apart, so the device work that has it has no parent.";
        warnings.add("correlation_shared", self.shared, message);
        let message = "Some launches have no device work in the trace, so the GPU was busier than it seems. \
                       The recording may have stopped early, or the profiler may have lost records.";
        warnings.add("launch_without_work", self.idle, message);
        let message =
            "Some device work starts before its launch, because the two clocks differ. Times are as recorded.";
        warnings.add("work_before_launch", self.early, message);
        let message = "Some correlation ids were used again, as when they wrap round. \
                       Work with such an id is under the latest call before it.";
        warnings.add("correlation_reused", self.reused, message);
    }
}
