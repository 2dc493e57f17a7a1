//! The command line's grammar.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, ValueEnum};

const DEFAULT_DATA: &str = "planedb-data";

/// SQL over ML and GPU profiles, with each kernel linked to the code that caused it.
#[derive(Debug, Parser)]
#[command(name = "planedb", version)]
pub(crate) enum Command {
    /// Run SQL over trace files, a store or a server
    Query(QueryArgs),
    /// Link traces and store them
    Ingest(IngestArgs),
    /// Serve a store over HTTP
    Serve(ServeArgs),
}

#[derive(Debug, Args)]
pub(crate) struct QueryArgs {
    /// One statement, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    pub sql: String,
    /// Traces to query without storing them. Folders are searched
    #[arg(value_name = "FILE|DIR")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub target: Target,
    #[arg(long, env = "PLANEDB_FORMAT", default_value = "table", ignore_case = true)]
    /// How to print the rows
    pub format: RowFormat,
    /// Whether CSV guards text that a spreadsheet would run
    #[arg(long, env = "PLANEDB_ESCAPE", default_value = "formulas")]
    pub escape: Escape,
}

#[derive(Debug, Args)]
pub(crate) struct IngestArgs {
    /// Traces to store. Folders are searched
    #[arg(value_name = "FILE|DIR", required = true)]
    pub paths: Vec<PathBuf>,
    /// The job that the traces belong to
    #[arg(long, env = "PLANEDB_RUN", value_name = "NAME", default_value = "default", value_parser = NonEmptyStringValueParser::new())]
    pub run: String,
    /// A label to keep with the traces. Repeat it for more
    #[arg(long, env = "PLANEDB_LABEL", value_name = "K=V", value_parser = parse_label)]
    pub label: Vec<(String, String)>,
    /// The machine that they were recorded on, in place of what they say
    #[arg(long, env = "PLANEDB_HOST", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub host: Option<String>,
    /// The rank of their process, in place of what they say
    #[arg(long, env = "PLANEDB_RANK", value_name = "N")]
    pub rank: Option<i64>,
    /// When a trace with no wall clock started: RFC 3339 or an epoch number
    #[arg(long, env = "PLANEDB_START_TIME", value_name = "TIME", value_parser = planedb::parse_time)]
    pub start_time: Option<i64>,
    /// Link afresh the traces that are already stored
    #[arg(long, env = "PLANEDB_REPLACE", value_parser = BoolishValueParser::new())]
    pub replace: bool,
    /// Print the report as one JSON object
    #[arg(long, env = "PLANEDB_JSON", value_parser = BoolishValueParser::new())]
    pub json: bool,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Debug, Args)]
pub(crate) struct ServeArgs {
    /// The store's folder
    #[arg(long, env = "PLANEDB_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    pub data: PathBuf,
    /// The address to listen on. Anyone who can reach it can read and write the store
    #[arg(long, env = "PLANEDB_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7460")]
    pub listen: String,
    /// How long a trace in parts waits for its next one, before what has come is linked [default: 3600]
    #[arg(long, env = "PLANEDB_PART_TIMEOUT", value_name = "SECONDS")]
    pub part_timeout: Option<u64>,
}

/// Where the traces are. After parsing, at most one is set.
#[derive(Debug, Args)]
pub(crate) struct Target {
    /// The store's folder [default: planedb-data]
    #[arg(long, env = "PLANEDB_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// A running `planedb serve`, such as http://127.0.0.1:7460
    #[arg(long, env = "PLANEDB_SERVER", value_name = "URL")]
    pub server: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum RowFormat {
    Table,
    Json,
    Ndjson,
    Csv,
    Arrow,
    Parquet,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Escape {
    Formulas,
    None,
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Parses the process's arguments, and exits if they are wrong.
pub(crate) fn parse() -> Command {
    let matches = Command::command().get_matches();
    let mut command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let settled = match (&mut command, matches.subcommand()) {
        (Command::Query(args), Some((_, matches))) => args.target.settle(matches, !args.paths.is_empty()),
        (Command::Ingest(args), Some((_, matches))) => args.target.settle(matches, false),
        _ => Ok(()),
    };
    settled.unwrap_or_else(|message| Command::command().error(ErrorKind::ArgumentConflict, message).exit());
    command
}

impl Target {
    pub(crate) fn data_or_default(&self) -> PathBuf {
        self.data.clone().unwrap_or_else(|| DEFAULT_DATA.into())
    }

    /// Any place to look that is named on the command line overrides those in the environment.
    fn settle(&mut self, matches: &ArgMatches, queries_files: bool) -> Result<(), &'static str> {
        let typed = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
        if queries_files || typed("data") || typed("server") {
            self.data.take_if(|_| !typed("data"));
            self.server.take_if(|_| !typed("server"));
        }
        match (&self.data, &self.server) {
            (Some(_), Some(_)) => Err("give --data or --server, not both (PLANEDB_DATA and PLANEDB_SERVER count too)"),
            (_, Some(_)) if queries_files => {
                Err("a server cannot query local files: ingest them, or leave out --server")
            }
            _ => Ok(()),
        }
    }
}
