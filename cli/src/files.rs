//! Works through the files that the command line names.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use planedb::{IngestReport, SkippedFile, find_traces};

use crate::progress::{say, with_spinner};

/// Runs `add` on each trace file, and `show` on each of its reports. It continues after a file fails, so that one
/// rank's bad file does not lose the others.
pub(crate) fn add_all(
    paths: &[PathBuf],
    run: &str,
    add: impl Fn(&Path) -> Result<IngestReport>,
    show: impl Fn(&IngestReport) -> Result<()>,
) -> Result<IngestReport> {
    let mut files = Vec::new();
    let mut report = IngestReport::new(run);
    for path in paths {
        let found = find_traces(path)?;
        files.extend(found.traces);
        report.skipped.extend(found.skipped);
    }
    report.skipped.iter().for_each(tell);
    use_small_pages_for_small_files(&files);
    for (index, path) in files.iter().enumerate() {
        match with_spinner(index, files.len(), path, || add(path)) {
            Ok(added) => {
                show(&added)?;
                added.skipped.iter().for_each(tell);
                report.merge(added);
            }
            Err(error) if files.len() == 1 => return Err(error),
            Err(error) => {
                say(format_args!("error: {error:#}"));
                report.skipped.push(SkippedFile::new(path.display().to_string(), format!("{error:#}"), true));
            }
        }
    }
    Ok(report)
}

/// The kernel must zero all 2 MiB of a huge page on its first use. For small files, that takes longer than reading them.
fn use_small_pages_for_small_files(files: &[PathBuf]) {
    const SMALL_BYTES: u64 = 4 << 20;
    let size = |file: &PathBuf| file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
    if !files.is_empty() && files.iter().map(size).sum::<Option<u64>>().is_some_and(|bytes| bytes < SMALL_BYTES) {
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
    }
}

fn tell(skipped: &SkippedFile) {
    say(format_args!("{}: {}: {}", if skipped.failed { "error" } else { "skipped" }, skipped.file, skipped.reason));
}

pub(crate) fn check_none_failed(report: &IngestReport) -> Result<()> {
    match report.skipped.iter().filter(|file| file.failed).count() {
        0 => Ok(()),
        failed => bail!("{failed} of {} files could not be read", failed + report.traces.len()),
    }
}
