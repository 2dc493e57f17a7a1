//! How much one upload may hold.

use crate::Error;

/// How much one upload may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of a trace or an archive, decompressed.
    pub bytes: u64,
    /// Files in an archive.
    pub files: u64,
    /// Events in a trace.
    pub events: u64,
    /// Bytes of one name or stat.
    pub string_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 32 << 30, files: 100_000, events: i32::MAX as u64, string_bytes: 256 << 20 }
    }
}

pub(crate) fn check(what: &'static str, amount: usize, limit: u64) -> Result<(), Error> {
    if amount as u64 > limit { Err(Error::TooLarge { what, limit }) } else { Ok(()) }
}
