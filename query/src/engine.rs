//! The one guarded way in for SQL.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Instant;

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
use crate::{Error, Limits, Query, Rows, analysis, catalog, functions, joins, limits, statement, walk};

/// Planning recurses through the longest chain of operators that a statement may have.
const STACK_BYTES_FOR_AN_OPERATOR: usize = 64 << 10;
const LEAST_STACK_BYTES: usize = 64 << 20;

/// Runs queries, on threads of its own so that they cannot hold up the caller's.
#[derive(Debug)]
pub struct Engine {
    state: SessionState,
    limits: Limits,
    /// The views are planned in it.
    _context: Arc<parking_lot::RwLock<SessionState>>,
    runtime: Option<Runtime>,
}

impl Engine {
    /// Starts an engine with planedb's tables and functions.
    pub fn new(limits: Limits) -> Result<Self, Error> {
        let environment = RuntimeEnvBuilder::new().with_memory_limit(limits.memory_bytes, 1.0).build_arc()?;
        // DataFusion begins with the whole disk registered.
        environment.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        let mut config = SessionConfig::new().with_information_schema(true);
        config.options_mut().sql_parser.collect_spans = true;
        let state =
            SessionStateBuilder::new().with_config(config).with_runtime_env(environment).with_default_features();

        let context = SessionContext::new_with_state(state.build());
        catalog::register(&context)?;
        functions::register(&context);
        limits::bound_text_functions(&context);
        walk::register(&context);
        analysis::register(&context)?;

        let stack_bytes = limits.sql_operators.saturating_mul(STACK_BYTES_FOR_AN_OPERATOR).max(LEAST_STACK_BYTES);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.enable_time().thread_name("planedb-query").thread_stack_size(stack_bytes).build()?;
        Ok(Self { state: context.state(), limits, _context: context.state_ref(), runtime: Some(runtime) })
    }

    /// Runs one statement over `traces`, as far as its first rows. Dropping the future or the rows
    /// cancels it. The future needs no particular runtime.
    pub async fn query(&self, query: Query, traces: Snapshot) -> Result<Rows, Error> {
        let (mut state, limits) = (self.state.clone(), self.limits);
        state.config_mut().set_extension(Arc::new(Traces(traces)));
        state.mark_start_execution();

        let (mut sender, receiver) = mpsc::channel(2);
        let runtime = self.runtime.as_ref().expect("the runtime is taken only on drop");
        let (wanted, deadline) = (Arc::new(()), Instant::now() + limits.time);
        let life = (Arc::downgrade(&wanted), deadline);
        let task = runtime.spawn(async move {
            let running = tokio::time::timeout_at(deadline.into(), run(&query, &state, &limits, life, &mut sender));
            let outcome = running.await.ok().filter(|outcome| outcome.is_ok() || Instant::now() < deadline);
            let _ = sender.send(Message::End(outcome.unwrap_or(Err(Error::Timeout(limits.time))))).await;
        });
        Rows::start(receiver, task.abort_handle(), wanted).await
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // A plain drop would block, which panics inside another runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// A failure to send means that the reader has gone, and has aborted this task.
async fn run(
    query: &Query,
    state: &SessionState,
    limits: &Limits,
    (wanted, deadline): (Weak<()>, Instant),
    sender: &mut mpsc::Sender<Message>,
) -> Result<(), Error> {
    let plan = state.statement_to_plan(statement::parse(query, state, limits)?).await?;
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    read_only.verify_plan(&plan).map_err(|_| Error::Sql(statement::READ_ONLY.to_owned()))?;

    let physical = joins::plan(&plan, state, wanted, deadline).await?;
    let _ = sender.send(Message::Schema(with_distinct_names(&physical.schema(), plan.schema()))).await;
    if query.columns_only {
        return Ok(());
    }
    let mut batches = execute_stream(physical, state.task_ctx())?;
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
