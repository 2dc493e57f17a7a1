//! A trace's bytes, decompressed, and the way from them to a linked trace.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use memmap2::Mmap;
use planedb_schema::{LinkedTrace, Summary, TraceId};

use crate::{Error, IngestOptions, formats, link};

/// The largest trace that is read, after decompression.
pub const MAX_TRACE_BYTES: u64 = 32 << 30;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const BUFFER_BYTES: usize = 1 << 20;

/// A file that should hold one trace: plain, gzip or zstd.
#[derive(Debug)]
pub struct TraceFile {
    file: File,
}

impl TraceFile {
    /// Opens a file, or copies a pipe to a temporary one.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() { Ok(Self { file }) } else { Self::from_reader(file) }
    }

    /// Takes an open regular file, which must not change until it is linked.
    pub fn from_file(file: File) -> Self {
        Self { file }
    }

    /// Copies a stream to a temporary file.
    pub fn from_reader(reader: impl Read) -> Result<Self, Error> {
        Ok(Self { file: spool(reader, |error, _| error.into())? })
    }

    /// Reads the trace, in whichever format its content shows, and links it.
    pub fn link(self, options: &IngestOptions) -> Result<LinkedTrace, Error> {
        let content = map(&decompress(self.file)?)?;
        let (recording, hash) = rayon::join(|| formats::read(&content), || blake3::hash(&content));
        let recording = recording?;
        let source_bytes = content.len() as u64;
        drop(content);

        let host = options.host.clone().or_else(|| recording.host.clone());
        let rank = options.rank.or(recording.rank);
        let mut summary = Summary::new(trace_id(&options.run, host.as_deref(), rank, &hash), options.run.clone());
        summary.host = host;
        summary.rank = rank;
        summary.source = options.source.clone();
        summary.labels = options.labels.clone();
        summary.source_bytes = source_bytes;
        summary.ingested_ns = now_ns();
        link::link(recording, summary, options.start_time_ns)
    }
}

fn now_ns() -> i64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    i64::try_from(since_epoch.as_nanos()).unwrap_or(i64::MAX)
}

/// Stored ids depend on this function: it must not change.
fn trace_id(run: &str, host: Option<&str>, rank: Option<i64>, content: &blake3::Hash) -> TraceId {
    let mut identity = blake3::Hasher::new();
    identity.update(content.as_bytes());
    identity.update(serde_json::json!([run, host, rank]).to_string().as_bytes());
    TraceId::from_hashes(blake3::hash(run.as_bytes()).as_bytes(), identity.finalize().as_bytes())
}

fn decompress(mut file: File) -> Result<File, Error> {
    let mut magic = Vec::new();
    file.rewind()?;
    (&file).take(4).read_to_end(&mut magic)?;
    file.rewind()?;
    let damaged = |format| {
        move |error: io::Error, offset| Error::Damaged { format, offset, problem: format!("{error} (cut or damaged)") }
    };
    if magic.starts_with(GZIP_MAGIC) {
        let compressed = BufReader::with_capacity(BUFFER_BYTES, file);
        spool(flate2::bufread::MultiGzDecoder::new(compressed), damaged("gzip file"))
    } else if magic.starts_with(ZSTD_MAGIC) {
        let mut decoder = zstd::Decoder::new(file)?;
        // `zstd --long=31` is the widest window that the tool writes.
        decoder.window_log_max(31)?;
        spool(decoder, damaged("zstd file"))
    } else {
        Ok(file)
    }
}

/// Copies a stream to a temporary file. A failure to read it is the input's fault, and a failure to
/// write is not, so the caller says what the first means.
fn spool(mut reader: impl Read, read_error: impl Fn(io::Error, u64) -> Error) -> Result<File, Error> {
    let mut file = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?);
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut total = 0;
    while total <= MAX_TRACE_BYTES {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(file.into_inner().map_err(io::IntoInnerError::into_error)?),
            Ok(count) => {
                file.write_all(&buffer[..count])?;
                total += count as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(read_error(error, total)),
        }
    }
    Err(Error::TooLarge { what: "bytes", limit: MAX_TRACE_BYTES })
}

#[expect(unsafe_code, reason = "mapping a file spares a copy of gigabytes")]
fn map(file: &File) -> Result<Mmap, Error> {
    match file.metadata()?.len() {
        0 => Err(Error::Empty),
        // SAFETY: the file is a private temporary one, or a finished profile that the caller named
        // and that nothing writes to any more.
        1..=MAX_TRACE_BYTES => Ok(unsafe { Mmap::map(file) }?),
        _ => Err(Error::TooLarge { what: "bytes", limit: MAX_TRACE_BYTES }),
    }
}
