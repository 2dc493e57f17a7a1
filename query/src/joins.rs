//! Makes joins interruptible.
//!
//! DataFusion yields only where it reads a table, and a join can work for minutes between two reads. Its query could
//! then be neither cancelled nor timed out, and its threads would serve no other.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{
    ColumnarValue, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use crate::error::timeout;
use crate::text_memory::guard_copies;

/// How often a thread that is in a join lets another take over its other tasks, and how long that takes.
const HAND_OVER_INTERVAL: Duration = Duration::from_millis(100);
const HAND_OVER_TIME: Duration = Duration::from_micros(500);

/// Stops a join `time` after its query began, or once nothing holds `wanted`.
pub(crate) fn checkpoint(wanted: Weak<()>, began: Instant, time: Duration) -> ScalarUDF {
    Checkpoint { signature: Signature::any(1, Volatility::Stable), wanted, began, time }.into()
}

/// Makes the physical form of an optimized plan, with joins that pass a [`checkpoint`] and copy no huge text.
pub(crate) async fn plan(
    plan: LogicalPlan,
    state: &SessionState,
    checkpoint: &ScalarUDF,
) -> Result<Arc<dyn ExecutionPlan>> {
    // A join that matches no rows calls no planedb code except its filter, so the checkpoint goes there.
    let check_in_filter = |node| match node {
        LogicalPlan::Join(mut join) if join.filter.is_some() => {
            join.filter = join.filter.map(|filter| checkpoint.call(vec![filter]));
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    };
    let plan = guard_copies(plan.transform_up_with_subqueries(check_in_filter).data()?, state)?;
    state.query_planner().create_physical_plan(&plan, state).await
}

/// A planner that makes joins yield to the runtime after the rows that they produce.
#[derive(Debug)]
pub(crate) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let yield_after_rows = |node: Arc<dyn ExecutionPlan>| {
            Ok(if node.name().ends_with("JoinExec") || node.name() == "RecursiveQueryExec" {
                Transformed::yes(Arc::new(CooperativeExec::new(node)) as _)
            } else {
                Transformed::no(node)
            })
        };
        DefaultPhysicalPlanner::default()
            .create_physical_plan(plan, session)
            .await?
            .transform_up(yield_after_rows)
            .data()
    }
}

/// A function that returns its argument, or fails if the query has been cancelled or has timed out.
#[derive(Debug)]
struct Checkpoint {
    signature: Signature,
    wanted: Weak<()>,
    began: Instant,
    time: Duration,
}

impl PartialEq for Checkpoint {
    fn eq(&self, other: &Self) -> bool {
        self.wanted.ptr_eq(&other.wanted)
    }
}

impl Eq for Checkpoint {}

impl Hash for Checkpoint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.wanted.as_ptr().hash(state);
    }
}

impl ScalarUDFImpl for Checkpoint {
    fn name(&self) -> &str {
        "interruptible"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        thread_local!(static HANDED_OVER: Cell<Instant> = Cell::new(Instant::now()));
        let now = Instant::now();
        if now - self.began >= self.time {
            return Err(timeout(self.time));
        }
        if self.wanted.strong_count() == 0 {
            return Err(DataFusionError::External("the query was stopped".into()));
        }
        if now - HANDED_OVER.get() > HAND_OVER_INTERVAL {
            HANDED_OVER.set(now);
            tokio::task::block_in_place(|| std::thread::sleep(HAND_OVER_TIME));
        }
        Ok(args.args.swap_remove(0))
    }
}
