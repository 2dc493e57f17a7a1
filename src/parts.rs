//! Traces that come in parts, from a job that flushes as it goes.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use planedb_ingest::{Fingerprint, TraceFile, id_of_parts, link_parts};
use planedb_schema::Summary;
use planedb_storage::{Parts, Put, Replace, Store};
use serde::{Deserialize, Serialize};

use crate::{Database, Error, IngestError, IngestOptions, IngestReport, TraceId};

const MAX_PARTS: u32 = 100_000;

/// Which part of which trace a file is.
#[derive(Clone, Debug)]
pub struct Part {
    trace: String,
    number: u32,
    count: u32,
}

impl Part {
    /// Part `number`, counted from 1, of the `count` that make up the trace of this name.
    pub fn new(trace: impl Into<String>, number: u32, count: u32) -> Result<Self, Error> {
        if !(1..=count).contains(&number) || count > MAX_PARTS {
            return Err(Error::InvalidPart { number, count, limit: MAX_PARTS });
        }
        Ok(Self { trace: trace.into(), number, count })
    }
}

/// What became of a part.
#[derive(Debug)]
pub enum PartOutcome {
    /// It is durable, and the trace waits for more.
    Waiting {
        /// The id that the trace will have.
        trace_id: TraceId,
        /// How many parts have come.
        received: u32,
    },
    /// The trace is linked and stored.
    Whole(IngestReport),
}

/// What is stored with each part.
#[derive(Serialize, Deserialize)]
struct Note {
    count: u32,
    file: Fingerprint,
    options: IngestOptions,
}

impl Note {
    /// What shows that this part is not of the same trace as an earlier one.
    fn disagreement(&self, earlier: &Self) -> Option<String> {
        let traits = |note: &Self| {
            let Self { count, file, options } = note;
            // What the request says holds for every part, whatever their files say.
            let rank = file.rank.filter(|_| options.rank.is_none()).map(|rank| rank.to_string());
            let host = file.host.clone().filter(|_| options.host.is_none());
            [
                ("count of parts", Some(count.to_string())),
                ("format", file.format.clone()),
                ("rank", rank),
                ("host", host),
            ]
        };
        traits(self).into_iter().zip(traits(earlier)).find_map(|((what, own), (_, other))| {
            let (own, other) = own.zip(other).filter(|(own, other)| own != other)?;
            Some(format!(
                "has the {what} {own}, and an earlier part {other}: give each trace its own name, host or rank"
            ))
        })
    }
}

/// Keeps this process from accepting a part while it links the trace without it.
#[derive(Debug, Default)]
pub(crate) struct PartLocks([Mutex<()>; 32]);

impl PartLocks {
    fn lock(&self, id: TraceId) -> MutexGuard<'_, ()> {
        self.0[id.to_string().bytes().map(usize::from).sum::<usize>() % self.0.len()].lock()
    }
}

/// At least the number of traces that wait for parts. It spares listing them for each new one.
#[derive(Debug, Default)]
pub(crate) struct OpenTraces(Mutex<Option<usize>>);

impl OpenTraces {
    fn admit(&self, limit: usize, parts: &Parts<'_>) -> Result<bool, Error> {
        let mut bound = self.0.lock();
        let count = bound.filter(|&bound| bound < limit).map_or_else(|| parts.pending().map(|it| it.len()), Ok)?;
        *bound = Some(count + 1);
        Ok(count < limit)
    }
}

impl Database {
    /// Stores one part of a trace. The part that completes the set links them all.
    ///
    /// Each part is a file that is blank or could be read alone, and all have one format, run, host and rank. They
    /// may come in any order. A part that is sent again adds nothing; one that has changed, or that comes
    /// after [`Self::link_overdue_parts`] gave up on it, is an [`Error::PartConflict`].
    pub fn ingest_part(&self, file: &File, part: &Part, options: &IngestOptions) -> Result<PartOutcome, Error> {
        let store = self.store().ok_or(Error::NeedsStore)?;
        let (file, id, parts) = (TraceFile::from_file(file)?, id_of_parts(&part.trace, options), store.parts()?);
        let unpacked = file.unpack(&self.limits().of_ingest())?;
        let fingerprint = {
            let _memory = self.memory_for(unpacked.as_bytes().len() as u64);
            unpacked.check_part()?
        };
        let note = Note { count: part.count, file: fingerprint, options: options.clone() };
        let conflict =
            |problem: String| Err(Error::PartConflict { trace: part.trace.clone(), number: part.number, problem });
        let changed = || conflict("came before with other content: give a new trace a new name".to_owned());
        let _lock = self.part_locks.lock(id);

        let outcome_in = |trace: &Summary| match trace.parts.get(part.number as usize - 1) {
            Some(Some(known)) if *known == note.file.hash => Ok(PartOutcome::Whole(IngestReport::of(trace, false))),
            Some(Some(_)) => changed(),
            _ => conflict("is late: the trace was linked without it".to_owned()),
        };
        let stored = || if options.replace { Ok(None) } else { store.get_durable(id) };
        if let Some(trace) = stored()? {
            return outcome_in(trace.summary());
        }
        let (earlier, limit) = (parts.numbers(id)?, self.limits().open_traces);
        if earlier.is_empty() && part.count > 1 && !self.open_traces.admit(limit, &parts)? {
            return Err(Error::TooManyOpen(limit));
        }
        // Blank parts say nothing, so the comparison goes on to the first that is not blank.
        for number in earlier {
            let Some(earlier) = parts.note::<Note>(id, number)? else { continue };
            if let Some(problem) = note.disagreement(&earlier) {
                return conflict(problem);
            }
            if earlier.file.format.is_some() {
                break;
            }
        }
        let known = || parts.note::<Note>(id, part.number);
        let is_new = known()?.is_none() && parts.put(id, part.number, &note, file.as_bytes())?;
        if !is_new && known()?.is_some_and(|known| known.file.hash != note.file.hash) {
            return changed();
        }
        parts.confirm(id, part.number)?;
        let received = parts.numbers(id)?.len() as u32;
        let linked = if received == part.count { link(self, store, id)? } else { None };
        if let Some(put) = linked.filter(|put| put.written && put.trace.summary().parts.iter().all(Option::is_some)) {
            return Ok(PartOutcome::Whole(report(&put)));
        }
        // Another process may have linked the trace meanwhile, with this part or without it.
        let Some(trace) = stored()? else { return Ok(PartOutcome::Waiting { trace_id: id, received }) };
        let outcome = outcome_in(trace.summary());
        // It may also have cleared away this part's data, which would later pass for damage.
        if is_new && (outcome.is_err() || trace.summary().parts.iter().all(Option::is_some)) {
            parts.forget(id, part.number)?;
        }
        outcome
    }

    /// Links, with a warning, each trace that has had no new part for `timeout`. Gives the outcome for each.
    pub fn link_overdue_parts(&self, timeout: Duration) -> Result<Vec<Result<IngestReport, Error>>, Error> {
        let Some(store) = self.store() else {
            return Ok(Vec::new());
        };
        let pending = store.parts()?.pending()?.into_iter();
        let overdue = pending.filter(|(_, latest)| latest.elapsed().is_ok_and(|age| age >= timeout));
        let link = |(id, _)| {
            let _lock = self.part_locks.lock(id);
            link(self, store, id).map(|put| put.as_ref().map(report)).transpose()
        };
        Ok(overdue.filter_map(link).collect())
    }
}

fn report(put: &Put) -> IngestReport {
    IngestReport::of(put.trace.summary(), put.written)
}

/// Links the parts that are there, if any, and then removes them.
///
/// Another process can accept a part meanwhile. It looks for the trace after storing the part, and this looks for parts
/// after storing the trace, so that either the part is refused or the trace is linked again with it.
fn link(db: &Database, store: &Store, id: TraceId) -> Result<Option<Put>, Error> {
    let (parts, mut outcome) = (store.parts()?, None::<Put>);
    let (mut linked, mut numbers) = (Vec::new(), parts.numbers(id)?);
    while !numbers.iter().all(|number| linked.binary_search(number).is_ok()) {
        let put = link_these(db, store, id, &numbers)?;
        outcome = put.filter(|put| put.written || outcome.is_none()).or(outcome);
        linked = std::mem::replace(&mut numbers, parts.numbers(id)?);
    }
    parts.remove(id)?;
    Ok(outcome)
}

/// Whether one set of parts is another and more.
fn extends(more: &[Option<String>], fewer: &[Option<String>]) -> bool {
    more != fewer && more.len() == fewer.len() && more.iter().zip(fewer).all(|(new, old)| old.is_none() || new == old)
}

fn link_these(db: &Database, store: &Store, id: TraceId, numbers: &[u32]) -> Result<Option<Put>, Error> {
    let (parts, limits, mut bytes) = (store.parts()?, db.limits().of_ingest(), 0);
    // One file for all, since together they may be larger than memory, and more than a process may map.
    let mut all = db.spool_file()?;
    let (mut places, mut hashes, mut merged) = (Vec::new(), Vec::new(), None::<IngestOptions>);
    for &number in numbers {
        let Some((note, content)) = parts.get::<Note>(id, number)? else { continue };
        let (file, start) = (TraceFile::from_bytes(content).unpack(&limits)?, bytes);
        bytes += file.as_bytes().len() as u64;
        if bytes > limits.bytes {
            return Err(IngestError::TooLarge { what: "bytes", limit: limits.bytes }.into());
        }
        all.write_all(file.as_bytes())?;
        places.push(start..bytes);
        hashes.resize(hashes.len().max(note.count.max(number) as usize), None);
        hashes[number as usize - 1] = Some(note.file.hash);
        let options = merged.get_or_insert_with(|| note.options.clone());
        options.labels.extend(note.options.labels);
        options.start_time_ns = options.start_time_ns.or(note.options.start_time_ns);
    }
    let missing: Vec<_> =
        hashes.iter().zip(1..).filter_map(|(hash, number)| hash.is_none().then_some(number)).collect();
    let Some(options) = merged else { return Ok(None) };
    let (all, _memory) = (TraceFile::from_file(&all)?, db.memory_for(bytes));
    let files = places.into_iter().filter_map(|place| all.slice(place)).map(|file| file.unpack(&limits));
    let mut trace = link_parts(id, files.collect::<Result<_, _>>()?, &missing, &limits, &options)?;
    trace.summary.parts.clone_from(&hashes);
    // Only a whole set replaces a trace, or one that adds to it: a crash can leave some parts of one that was stored.
    let adds = |stored: &Summary| extends(&hashes, &stored.parts);
    Ok(Some(
        store.put(trace, if options.replace && missing.is_empty() { Replace::Always } else { Replace::If(&adds) })?,
    ))
}
