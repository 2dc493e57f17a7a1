//! Recognises what people send in place of a trace, so that the refusal can say what to send.

use super::wire::{Fields, Payload};
use crate::Error;

const SEND_A_TRACE: &str = "send the .xplane.pb file that the profiler wrote";

/// The start of a file, what that makes it, and what to send instead.
const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (
        b"NVIDIA Tegra Profiler Report",
        "an Nsight Systems report (.nsys-rep), whose format is closed",
        "convert it with `nsys export --type sqlite REPORT.nsys-rep` and send the .sqlite file",
    ),
    (b"version https://git-lfs", "a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
    (b"<!doctype html", "an HTML page", "download the raw file, not the page that shows it"),
    (b"<html", "an HTML page", "download the raw file, not the page that shows it"),
    (b"<", "an HTML or XML page", "download the raw file, not the page that shows it"),
    (b"PAR1", "a Parquet file", SEND_A_TRACE),
    (b"%PDF", "a PDF document", SEND_A_TRACE),
    (b"\xfd7zXZ", "an xz file", "unpack it, or compress the trace with gzip or zstd"),
    (b"BZh", "a bzip2 file", "unpack it, or compress the trace with gzip or zstd"),
    (b"\x1f\x8b", "a file that was compressed twice", "unpack it once"),
    (b"\x28\xb5\x2f\xfd", "a file that was compressed twice", "unpack it once"),
];

/// What `content` is, unless it may be a damaged XSpace.
pub(super) fn identify(content: &[u8]) -> Option<Error> {
    let foreign = |looks_like, advice| Some(Error::Foreign { looks_like, advice });
    let head = &content[..content.len().min(4096)];
    let is_text = !head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    // An XSpace begins with a line feed, so only text may have blank space skipped.
    let start = if is_text { head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start() } else { head };
    let begins = |signature: &[u8]| start.get(..signature.len()).is_some_and(|it| it.eq_ignore_ascii_case(signature));

    if let Some(&(_, looks_like, advice)) = SIGNATURES.iter().find(|(signature, ..)| begins(signature)) {
        foreign(looks_like, advice)
    } else if is_kernel_stats(content) {
        foreign("a summary that XProf derives from a trace, such as a .kernel_stats.pb", SEND_A_TRACE)
    } else if is_text && head.len() > 4 {
        foreign("text that is no trace", SEND_A_TRACE)
    } else if !matches!(content.first(), Some(0x0a | 0x12 | 0x1a | 0x22)) {
        foreign("no format that planedb reads", SEND_A_TRACE)
    } else {
        None
    }
}

/// Its first record begins with a name, where a plane has an id.
fn is_kernel_stats(content: &[u8]) -> bool {
    let first_message = |bytes| match Fields::new(bytes).next()?.ok()? {
        field if field.number == 1 => match field.payload {
            Payload::Bytes(inner) => Some(inner),
            _ => None,
        },
        _ => None,
    };
    first_message(content).and_then(first_message).is_some()
}
