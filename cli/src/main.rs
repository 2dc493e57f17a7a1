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

use std::io::ErrorKind;
use std::process::ExitCode;

use mimalloc::MiMalloc;
use planedb::SpillingAllocator;

use crate::commands::Command;

/// mimalloc's huge pages spare most of the page faults that a trace's columns would cost.
#[global_allocator]
static ALLOCATOR: SpillingAllocator<MiMalloc> = SpillingAllocator::new(MiMalloc);

/// By default, mimalloc keeps freed memory for a second. That helps queries, which reuse the memory, but it raises the
/// peak memory of an ingest by a fifth. With no delay at all, each of the linker's passes would wait for the kernel to
/// zero the pages that the pass before had freed.
#[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
fn return_freed_memory_soon() {
    const MI_OPTION_PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    const DELAY_MS: std::ffi::c_long = 20;
    // SAFETY: no other thread has started, so nothing reads the option while it changes.
    unsafe { libmimalloc_sys::mi_option_set_default(MI_OPTION_PURGE_DELAY, DELAY_MS) };
}

fn main() -> ExitCode {
    let command = Command::from_process();
    if matches!(command, Command::Ingest(_)) {
        return_freed_memory_soon();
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
