//! Takes bytes as a server does. Their content picks the reader, so `fuzz/run` gives each format its own corpus.
#![no_main]

use planedb_ingest::{IngestOptions, Limits, Picker, TraceFile};

/// Small, so that a decompression bomb is refused and does not count as a runaway.
const LIMITS: Limits = Limits { bytes: 1 << 20, files: 100, events: 100_000, string_bytes: 1 << 20 };

fn link(file: &TraceFile) {
    let Ok(trace) = file.unpack(&LIMITS).and_then(|file| file.link(&IngestOptions::default())) else { return };
    let events = &trace.events;
    assert_eq!(events.id.len() as u64, trace.summary.events);
    assert!(events.dur_ps.iter().chain(&events.self_ns).all(|&time| time >= 0));
    planedb_schema::hlo::programs(&trace.source, |id| &trace.texts[id]).for_each(drop);
}

libfuzzer_sys::fuzz_target!(
    // On one thread, coverage follows from the input alone.
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |bytes: &[u8]| {
        let file = TraceFile::from_bytes(bytes.to_vec().into());
        match file.members(&LIMITS) {
            Ok(Some(members)) => {
                let picker = Picker::new(members.iter().map(|(name, _)| name.as_str()));
                let traces = members.iter().filter(|(name, file)| picker.reason_to_skip(name, file).is_none());
                traces.for_each(|(_, file)| link(file));
            }
            Ok(None) => link(&file),
            Err(_) => {}
        }
    }
);
