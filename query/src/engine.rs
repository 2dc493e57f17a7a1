//! The one guarded way in for SQL.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::channel::mpsc;
use futures::{SinkExt, TryStreamExt};
use planedb_storage::Snapshot;
use tokio::runtime::Runtime;

use crate::rows::Message;
use crate::scan::Traces;
use crate::{Error, Query, Rows, analysis, catalog, functions, statement, walk};

/// How long a query may take, including the time for which its reader keeps it waiting.
const DEADLINE: Duration = Duration::from_secs(300);
const _: () = assert!(DEADLINE.as_secs() < planedb_storage::GRACE.as_secs());

/// What all running queries may hold between them. Sorts and aggregations spill beyond it.
const MEMORY_BYTES: usize = 8 << 30;
/// Planning recurses through the longest chain of operators that a statement may have.
const STACK_BYTES: usize = 256 << 20;

/// Runs queries, on threads of its own so that they cannot hold up the caller's.
#[derive(Debug)]
pub struct Engine {
    state: SessionState,
    /// The views are planned in it.
    _context: Arc<parking_lot::RwLock<SessionState>>,
    runtime: Option<Runtime>,
}

impl Engine {
    /// Starts an engine with planedb's tables and functions.
    pub fn new() -> Result<Self, Error> {
        let environment = RuntimeEnvBuilder::new().with_memory_limit(MEMORY_BYTES, 1.0).build_arc()?;
        // DataFusion begins with the whole disk registered.
        environment.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        let mut config = SessionConfig::new().with_information_schema(true);
        config.options_mut().sql_parser.collect_spans = true;
        let state =
            SessionStateBuilder::new().with_config(config).with_runtime_env(environment).with_default_features();

        let context = SessionContext::new_with_state(state.build());
        catalog::register(&context)?;
        functions::register(&context);
        walk::register(&context);
        analysis::register(&context)?;

        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.enable_time().thread_name("planedb-query").thread_stack_size(STACK_BYTES).build()?;
        Ok(Self { state: context.state(), _context: context.state_ref(), runtime: Some(runtime) })
    }

    /// Runs one statement over `traces`, as far as its first rows. Dropping the future or the rows
    /// cancels it. The future needs no particular runtime.
    pub async fn query(&self, query: Query, traces: Snapshot) -> Result<Rows, Error> {
        let mut state = self.state.clone();
        state.config_mut().set_extension(Arc::new(Traces(traces)));
        state.mark_start_execution();

        let (mut sender, receiver) = mpsc::channel(2);
        let runtime = self.runtime.as_ref().expect("the runtime is taken only on drop");
        let task = runtime.spawn(async move {
            let outcome = tokio::time::timeout(DEADLINE, run(&query, &state, &mut sender)).await;
            let _ = sender.send(Message::End(outcome.unwrap_or(Err(Error::Timeout(DEADLINE))))).await;
        });
        Rows::start(receiver, task.abort_handle()).await
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // A plain drop would block, which panics inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// A failure to send means that the reader has gone, and has aborted this task.
async fn run(query: &Query, state: &SessionState, sender: &mut mpsc::Sender<Message>) -> Result<(), Error> {
    let plan = state.statement_to_plan(statement::parse(query, state)?).await?;
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only.verify_plan(&plan).map_err(|_| Error::Sql(statement::READ_ONLY.to_owned()))?;

    let mut batches = execute_stream(state.create_physical_plan(&plan).await?, state.task_ctx())?;
    let _ = sender.send(Message::Schema(with_distinct_names(&batches.schema(), plan.schema()))).await;
    while let Some(batch) = batches.try_next().await? {
        if batch.num_rows() > 0 {
            let _ = sender.send(Message::Batch(batch)).await;
        }
    }
    Ok(())
}

/// A join can select two columns of one name, and a JSON object would keep only one of them. The
/// second is named with its table, as in `b.id`.
fn with_distinct_names(physical: &Schema, logical: &DFSchema) -> SchemaRef {
    let mut seen = HashSet::new();
    let fields = physical.fields().iter().zip(logical.columns()).map(|(field, column)| {
        let name = if seen.insert(column.name.clone()) { column.name } else { column.flat_name() };
        field.as_ref().clone().with_name(name)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
