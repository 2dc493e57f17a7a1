//! The `planedb` command line.

mod client;
mod commands;
mod connection;
mod files;
mod focus;
mod hints;
mod logging;
mod output;
mod place;
mod progress;
mod selection;
mod target;

use std::ffi::c_long;
use std::io::ErrorKind;
use std::process::ExitCode;

use mimalloc::MiMalloc;
use planedb::SpillingAllocator;

use crate::commands::Command;

/// mimalloc's huge pages spare most of the page faults that a trace's columns would cost.
#[global_allocator]
static ALLOCATOR: SpillingAllocator<MiMalloc> = SpillingAllocator::new(MiMalloc);

/// How long freed memory is kept for reuse during an ingest. mimalloc's usual second raises the peak by a fifth. With no
/// delay, each of the linker's passes would wait for the kernel to zero the pages that the pass before had freed.
const INGEST_PURGE_DELAY_MS: c_long = 10;

/// Sets how long mimalloc keeps freed memory, and returns the delay that it had.
#[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
fn swap_purge_delay(milliseconds: c_long) -> c_long {
    const MI_OPTION_PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    // SAFETY: no other thread has started, so nothing reads the option while it changes.
    unsafe {
        let before = libmimalloc_sys::mi_option_get(MI_OPTION_PURGE_DELAY);
        libmimalloc_sys::mi_option_set(MI_OPTION_PURGE_DELAY, milliseconds);
        before
    }
}

fn main() -> ExitCode {
    // The first memory that is freed fixes the time of the first purge, and parsing the arguments frees some.
    let usual_delay = swap_purge_delay(INGEST_PURGE_DELAY_MS);
    let command = Command::from_process();
    if !matches!(command, Command::Ingest(_)) {
        swap_purge_delay(usual_delay);
    }
    match &command {
        Command::Serve(args) => logging::start("warn,planedb=info", args.log_json),
        Command::Worker(args) => logging::start("warn,planedb=info", args.log_json),
        _ => logging::start("warn", false),
    }
    let failure = command.failure();
    command.run().unwrap_or_else(|error| {
        // The program that reads our output has closed the pipe, as `head` does. That is not a failure.
        if is_broken_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        progress::say(format_args!("error: {error:#}"));
        failure
    })
}

/// Whether standard output was closed. A broken connection to a server does not count: its error has a context.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(planedb::QueryError::Io(cause)) => Some(cause),
        _ => error.downcast_ref().filter(|_| error.chain().count() == 1),
    };
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}
