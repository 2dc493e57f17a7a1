//! Completes the records of syncs. CUPTI gives one a context and a CUDA event, where a trace needs the device, and the
//! stream and call that recorded the event.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use planedb_records::Record;

/// A wait for an event that was recorded longer ago than this gets no link.
const EVENT_LIFE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Waits {
    devices: HashMap<u32, u32>,
    /// The stream on which each event was recorded, by event and call.
    recorded: BTreeMap<(u32, u64), (u32, Instant)>,
    /// Syncs with their context and event. They wait for the end of a flush, since records come in any order.
    syncs: Vec<(Record, u32, u32)>,
}

impl Waits {
    pub(super) fn note_context(&mut self, context: u32, device: u32) {
        self.devices.insert(context, device);
    }

    pub(super) fn note_event(&mut self, event: u32, call: u64, stream: u32) {
        self.recorded.insert((event, call), (stream, Instant::now()));
    }

    /// Gives how many now wait.
    pub(super) fn add(&mut self, sync: Record, context: u32, event: u32) -> usize {
        self.syncs.push((sync, context, event));
        self.syncs.len()
    }

    pub(super) fn settle(&mut self, mut visit: impl FnMut(&Record)) {
        for (mut sync, context, event) in self.syncs.drain(..) {
            sync.device = Some(self.devices.get(&context).copied().unwrap_or(0).into());
            let latest = self.recorded.range((event, 0)..(event, sync.correlation_id.unwrap_or(0))).next_back();
            if let Some((&(_, call), &(stream, _))) = latest {
                (sync.wait_correlation_id, sync.wait_stream) = (Some(call), Some(stream.into()));
            }
            visit(&sync);
        }
        let now = Instant::now();
        self.recorded.retain(|_, (_, seen)| now - *seen < EVENT_LIFE);
    }
}
