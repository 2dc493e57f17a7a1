//! Reads a Perfetto trace, which is a list of packets.
//!
//! 1. [`sequence`] keeps what each writer's packets share: interned text, defaults and clocks.
//! 2. [`events`] and [`gpu`] give each event its shape as it comes.
//! 3. [`tracks`] pairs beginnings with ends once all is read, since tracks and clocks can be described after their events.
//!
//! Track events, clock snapshots, GPU render stages, GPU counters and compressed packets are read. Other packets, such
//! as ftrace and CPU samples, are counted in the warning `unknown_records`. An uncompressed file that is cut short
//! keeps its complete packets.
//!
//! Files from PyTorch, rocprofv3 and rocprof-sys give kernels and memcpys with their launches. In ROCm's files,
//! `device` is the agent's number and the GPU's model is unknown. The events of any other writer get the kind `host` or
//! `counter`, with debug annotations as stats and flows as links.

mod clocks;
mod events;
mod gpu;
mod messages;
mod sequence;
mod tracks;

use std::io::Read;

use foldhash::HashMap;
use prost::Message;
use rayon::prelude::*;

use self::clocks::Clocks;
use self::events::Describer;
use self::gpu::Gpu;
use self::messages::Packet;
use self::sequence::Sequence;
use self::tracks::Tracks;
use super::assemble::Assembler;
use super::begins_as_text;
use super::wire::{Fields, Payload};
use crate::content::Content;
use crate::recording::Recording;
use crate::{Error, Limits, limits};

pub(super) const NAME: &str = "perfetto";
pub(super) const TITLE: &str = "Perfetto trace";
/// How many packets are examined to detect the format. The first ones can hold only clocks, and then look like XPlanes.
const MAX_PACKETS_TRIED: usize = 16;
const PACKETS_IN_A_WAVE: usize = 4096;
const PACKETS_IN_A_TASK: usize = 256;
/// Perfetto compresses 512 KiB at a time.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
/// The fields of a packet that hold no events: its header, and the service's notes on the recording.
const BOOKKEEPING: [u64; 20] = [2, 3, 8, 10, 12, 13, 33, 35, 36, 41, 42, 43, 44, 45, 58, 59, 69, 79, 87, 89];

/// Whether the content is a list of Perfetto's packets. An XSpace is a list of planes under the same field number.
///
/// A packet has a field above 6, or an integer as field 3. A plane has neither, and has its name as field 2.
pub(super) fn is_perfetto(content: &[u8]) -> bool {
    let is_text = |bytes| begins_as_text(bytes, 4096);
    let verdict = |body| {
        let mut is_packet = false;
        for field in Fields::new(body) {
            match field.map(|field| (field.number, field.payload)) {
                Err(_) => return Some(false),
                Ok((2, Payload::Bytes(name))) if is_text(name) => return Some(false),
                Ok((7.., _) | (3, Payload::Varint(_))) => is_packet = true,
                Ok(_) => {}
            }
        }
        is_packet.then_some(true)
    };
    let bodies = Fields::new(content).map_while(|field| field.ok().filter(|it| it.number == 1)?.bytes().ok());
    !is_text(content) && bodies.take(MAX_PACKETS_TRIED).find_map(verdict) == Some(true)
}

#[derive(Default)]
struct Reader {
    assembler: Assembler,
    sequences: HashMap<u32, Sequence>,
    clocks: Clocks,
    tracks: Tracks,
    describer: Describer,
    gpu: Gpu,
    unpacked_bytes: usize,
}

pub(super) fn read(parts: &[Content], limits: &Limits) -> Result<Recording, Error> {
    let mut reader = Reader::default();
    for part in parts {
        reader.read_packets(part, Some(part), limits)?;
    }
    let Reader { mut assembler, mut clocks, tracks, gpu, .. } = reader;
    let epoch_ns = clocks.finish();
    tracks.add_all(&mut assembler, &clocks, gpu.has_stages, epoch_ns.unwrap_or(0));
    assembler.seal(epoch_ns.unwrap_or(0));
    assembler.recording.has_wall_clock = epoch_ns.is_some();
    Ok(assembler.finish(NAME))
}

/// Some consecutive packets.
struct Wave<'a> {
    bytes: &'a [u8],
    /// Each packet, unless it is damaged, and its bytes.
    packets: Vec<(Option<Packet>, &'a [u8])>,
    /// How many fields among them could not be read.
    faults: usize,
}

impl<'a> Wave<'a> {
    fn next(fields: &mut Fields<'a>) -> Self {
        let before = fields.rest();
        let mut bodies = Vec::new();
        let mut faults = 0;
        for field in fields.by_ref().take(PACKETS_IN_A_WAVE) {
            match field.and_then(|field| (field.number == 1).then(|| field.bytes()).transpose()) {
                Ok(body) => bodies.extend(body),
                Err(_) => faults += 1,
            }
        }
        let packets = bodies.into_par_iter().with_min_len(PACKETS_IN_A_TASK).map(|it| (Packet::decode(it).ok(), it));
        Self { bytes: &before[..before.len() - fields.rest().len()], packets: packets.collect(), faults }
    }
}

impl Reader {
    /// `file` is `None` for packets that were decompressed from another packet.
    fn read_packets(&mut self, bytes: &[u8], file: Option<&Content>, limits: &Limits) -> Result<(), Error> {
        let mut fields = Fields::new(bytes);
        let mut current = Wave::next(&mut fields);
        let mut spent = Vec::new();
        // A packet depends on those before it, so one thread reads them in order while the others decode the next wave.
        while !current.bytes.is_empty() {
            let prepare = || {
                spent.into_par_iter().with_min_len(PACKETS_IN_A_TASK).for_each(drop);
                Wave::next(&mut fields)
            };
            let (read, next) = rayon::join(|| self.read_wave(&current, file.is_none(), limits), prepare);
            read?;
            file.into_iter().for_each(|file| file.release(current.bytes));
            spent = std::mem::replace(&mut current, next).packets;
        }
        Ok(())
    }

    fn read_wave(&mut self, wave: &Wave<'_>, is_unpacked: bool, limits: &Limits) -> Result<(), Error> {
        let message = "The file is cut short or damaged. The whole packets before that place are kept.";
        self.assembler.recording.warnings.add("truncated", wave.faults, message);
        for (packet, body) in &wave.packets {
            match packet {
                Some(packet) => self.read_packet(packet, body, is_unpacked, limits)?,
                None => self.skip_damaged(),
            }
        }
        // An event has up to two records.
        limits::check("events", self.tracks.count() / 2, limits.events)
    }

    fn skip_damaged(&mut self) {
        let message = "Some packets are damaged and were skipped, so totals may be too low.";
        self.assembler.recording.warnings.add("damaged_events", 1, message);
    }

    fn read_packet(&mut self, packet: &Packet, body: &[u8], is_unpacked: bool, limits: &Limits) -> Result<(), Error> {
        let decoder: Option<Box<dyn Read>> = match (&packet.zlib_packets, &packet.zstd_packets) {
            (Some(zlib), _) => Some(Box::new(flate2::bufread::ZlibDecoder::new(&zlib[..]))),
            (_, Some(zstd)) => Some(Box::new(zstd::Decoder::with_buffer(&zstd[..])?)),
            _ => None,
        };
        if let Some(decoder) = decoder {
            let most = MAX_UNPACKED_BYTES.min(limits.bytes);
            let mut unpacked = Vec::new();
            if is_unpacked || decoder.take(most + 1).read_to_end(&mut unpacked).is_err() {
                self.skip_damaged();
            }
            self.unpacked_bytes += unpacked.len();
            limits::check("bytes", self.unpacked_bytes, limits.bytes)?;
            limits::check("bytes in one compressed packet", unpacked.len(), most)?;
            return self.read_packets(&unpacked, None, limits);
        }

        let Self { assembler, sequences, clocks, tracks, describer, gpu, .. } = self;
        let message = "The recorder lost packets, because its buffers were full. Totals are too low.";
        // A writer's first packet always says that it follows a loss.
        let is_loss =
            packet.follows_a_loss != 0 && sequences.contains_key(&packet.sequence) && !Sequence::restarts(packet);
        assembler.recording.warnings.add("dropped_events", usize::from(is_loss), message);
        let sequence = sequences.entry(packet.sequence).or_default();
        let time = sequence.update(packet, clocks, assembler);
        match packet {
            Packet { event: Some(event), .. } => describer.add(event, time, sequence, tracks, assembler),
            Packet { stage: Some(stage), .. } => gpu.add_stage(stage, time, sequence, tracks, assembler),
            Packet { gpu_counters: Some(samples), .. } => gpu.add_counters(samples, time, sequence, tracks, assembler),
            Packet { track: Some(track), .. } => tracks.describe(track, assembler),
            Packet { snapshot: Some(_), .. } => {}
            _ => {
                let unread = Fields::new(body).flatten().find(|field| !BOOKKEEPING.contains(&field.number));
                let message = format_args!(
                    "Some packets hold what planedb does not read, such as ftrace or CPU samples. The first has the field \
                     {} of `TracePacket`.",
                    unread.map_or(0, |field| field.number)
                );
                assembler.recording.warnings.add("unknown_records", usize::from(unread.is_some()), message);
            }
        }
        Ok(())
    }
}
