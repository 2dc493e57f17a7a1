//! One reader for each format. A reader turns bytes into events, ids and hints; rules about nesting
//! and attribution belong to the linker.

mod cuda;
mod foreign;
mod traceme;
mod wire;
mod xla;
mod xplane;

use crate::Error;
use crate::recording::Recording;

/// Reads a trace in whichever format its content shows.
pub(crate) fn read(content: &[u8]) -> Result<Recording, Error> {
    // An XSpace has no magic number, so other things are told apart only once it fails to read.
    xplane::read(content).map_err(|error| foreign::identify(content).unwrap_or(error))
}

/// Whether a file found in a folder should be read as a trace, going by its name.
pub fn is_trace_name(name: &str) -> bool {
    let name = name.strip_suffix(".gz").or_else(|| name.strip_suffix(".zst")).unwrap_or(name);
    // macOS puts a file's attributes in `._NAME` when it copies or archives it.
    name.ends_with(".xplane.pb") && !name.starts_with("._")
}
