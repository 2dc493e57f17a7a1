//! The `planedb` command line.

mod args;
mod client;
mod files;
mod ingest;
mod progress;
mod query;
mod serve;

use std::io::ErrorKind;
use std::process::ExitCode;

use crate::args::Command;

/// Its huge pages spare most of the page faults that a trace's columns would cost.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc keeps freed memory for a second. That suits a server, but outlasts a whole command, whose
/// peak it raises by a fifth.
#[expect(unsafe_code, reason = "mimalloc's options have no safe interface")]
fn return_freed_memory_at_once() {
    const MI_OPTION_PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    // SAFETY: no other thread has started, so nothing reads the option while it changes.
    unsafe { libmimalloc_sys::mi_option_set(MI_OPTION_PURGE_DELAY, 0) };
}

fn main() -> ExitCode {
    let command = args::parse();
    if !matches!(command, Command::Serve(_)) {
        return_freed_memory_at_once();
    }
    let default_level = if matches!(command, Command::Serve(_)) { "warn,planedb=info" } else { "warn" };
    env_logger::init_from_env(env_logger::Env::new().filter_or("PLANEDB_LOG", default_level));
    let outcome = match command {
        Command::Query(args) => query::run(args),
        Command::Ingest(args) => ingest::run(args),
        Command::Serve(args) => serve::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of the output has seen enough, as `head` does.
        Err(error) if matches!(error.downcast_ref(), Some(planedb::QueryError::Io(it)) if it.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            progress::say(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
