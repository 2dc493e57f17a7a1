//! Hangs device work under the call that launched it.

use foldhash::HashMap;
use planedb_schema::{Events, Field, Kind, UNTIMED, Value};

use super::rows;
use crate::recording::{Recording, Warnings};

/// The id of a call or of work that has none, and the process of a plane that names none.
const UNKNOWN: i64 = i64::MIN;
/// Work can seem to start this long before its call, because the two clocks differ.
const SKEW_PS: i64 = 1_000_000_000;

/// A call, or a piece of device work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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
    /// The row of the call that an event of this process and time means by a correlation id.
    pub(super) fn find(&self, correlation_id: i64, pid: Option<i64>, at_ps: i64) -> Option<u32> {
        let calls = equal_range(&self.0, correlation_id, |call| call.correlation_id);
        Some(choose(of_process(calls, pid.unwrap_or(UNKNOWN))?, at_ps)?.row)
    }
}

fn equal_range(entries: &[Entry], value: i64, key: fn(&Entry) -> i64) -> &[Entry] {
    let rest = &entries[entries.partition_point(|entry| key(entry) < value)..];
    &rest[..rest.partition_point(|entry| key(entry) == value)]
}

/// Those of one id's calls that a process may have made. `None` if that cannot be told.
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

/// Ids can repeat, as when they wrap round: the latest call that started by `at_ps`, else the first.
fn choose(calls: &[Entry], at_ps: i64) -> Option<&Entry> {
    let (earlier, later) = calls.split_at(calls.partition_point(|call| call.start_ps <= at_ps));
    match (earlier.last(), later.first()) {
        (Some(last), Some(next))
            if next.start_ps.saturating_sub(SKEW_PS) < at_ps
                && last.start_ps < at_ps.saturating_sub(1000 * SKEW_PS) =>
        {
            Some(next)
        }
        (last, next) => last.or(next),
    }
}

#[derive(Default)]
struct Counts {
    orphans: usize,
    ambiguous: usize,
    early: usize,
    idle: usize,
    reused: usize,
}

/// Sets the parent of all device work whose call is in the trace.
pub(super) fn attach(recording: &mut Recording, events: &Events, parents: &mut [u32]) -> Calls {
    let (calls, work) = rayon::join(|| entries(recording, events, false), || entries(recording, events, true));
    let groups = || {
        let mut rest = &calls[..];
        work.chunk_by(|a, b| a.correlation_id == b.correlation_id).map(move |work| {
            let id = work[0].correlation_id;
            rest = &rest[rest.iter().take_while(|call| call.correlation_id < id).count()..];
            (&rest[..rest.iter().take_while(|call| call.correlation_id == id && id != UNKNOWN).count()], work)
        })
    };

    // In a file that merges several processes, the ids that only one of them used show whose each GPU is.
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
        for work in work {
            let pid = if work.pid == UNKNOWN { owners.get(&work.plane).copied().unwrap_or(UNKNOWN) } else { work.pid };
            let is_work = usize::from(traits_of(work).0 != Kind::Sync);
            match of_process(calls, pid).map(|calls| choose(calls, work.start_ps)) {
                None => counts.ambiguous += is_work,
                Some(None) => counts.orphans += is_work,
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
        let follows = |pair: &&[Entry]| {
            pair[0].pid == pair[1].pid && pair[0].start_ps + events.dur_ps[pair[0].row as usize] < pair[1].start_ps
        };
        counts.reused += calls.windows(2).filter(follows).count();
    }
    counts.idle = calls.iter().filter(|call| traits_of(call).1 && !has_work[call.row as usize]).count();
    counts.report(&mut recording.warnings);
    Calls(calls)
}

/// The device work or the calls, sorted.
fn entries(recording: &Recording, events: &Events, work: bool) -> Vec<Entry> {
    let ids = recording.shapes.map(|shape, _| {
        let id =
            shape.fields.iter().find(|(field, _)| *field == Field::CorrelationId).map_or(Value::Null, |&(_, id)| id);
        (if work { shape.launched } else { shape.kind == Kind::Runtime && !shape.launched }).then_some(id)
    });
    let mut entries = Vec::new();
    for line in recording.tracks.iter().map(|track| &track.line) {
        let (plane, pid) = (line.plane, recording.planes[line.plane as usize].pid);
        // Hosts that have names and no pids are still different processes, unless they are planes of one XSpace.
        let stand_in = if work || recording.is_one_process { UNKNOWN } else { UNKNOWN + 1 + i64::from(plane) };
        let pid = pid.unwrap_or(stand_in);
        entries.extend(rows::of(line).filter_map(|row| {
            let correlation_id =
                ids[events.shape[row] as usize]?.resolve(events.numbers_of(row)).as_i64().unwrap_or(UNKNOWN);
            Some(Entry { correlation_id, pid, start_ps: events.start_ps[row], row: row as u32, plane })
        }));
    }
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
