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

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = args::parse();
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
