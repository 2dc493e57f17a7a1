//! What goes to standard error: progress on a terminal, and messages.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

/// Traces choose some of the words in a message, so control characters that could command a terminal are left out.
pub(crate) fn harmless(message: impl Display) -> String {
    message.to_string().replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
}

/// Writes a line to standard error.
pub(crate) fn say(message: impl Display) {
    // There is nowhere else to report a failure to.
    let _ = writeln!(std::io::stderr(), "{}", harmless(message));
}

/// Runs `work` on the `index`th of `count` files, with a spinner if standard error is a terminal.
pub(crate) fn with_spinner<T>(index: usize, count: usize, path: &Path, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}");
    let spinner = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    if !spinner.is_hidden() {
        let size = HumanBytes(path.metadata().map_or(0, |metadata| metadata.len()));
        spinner.set_prefix(format!("[{}/{count}] {size}", index + 1));
        spinner.set_message(format!("{path:?}"));
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    let outcome = work();
    spinner.finish_and_clear();
    outcome
}
