//! Refuses a text that would not fit in memory once it is copied to every row of a batch.
//!
//! A projection, a join or a window can give each row of a batch its own copy of one value. DataFusion does not count
//! those copies, and an allocation that fails ends the process. Constants and the texts that a query builds are checked.
//! Stored texts are not, since a join of them with a few rows is common and their rows mostly share their bytes.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, resources_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Projection, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Subquery, Volatility, lit,
};

use super::{Counted, Sizes};

const GUARD: &str = "copyable";
/// A text of this length may be copied however low the limit is, since a join often makes only a few copies.
const ALWAYS_COPYABLE_BYTES: i64 = 64 << 10;

/// Makes an optimized plan check the length of each text that it builds, before it copies that text.
pub(crate) fn guard_copies(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let batch_rows = state.config().batch_size();
    let guard = state.udf(GUARD)?;
    let guard_inputs = |node: LogicalPlan| {
        let copies = rows_in_a_batch(&node, batch_rows);
        let guard_within = |expr| match expr {
            Expr::ScalarSubquery(it) => Ok(guarded(Arc::unwrap_or_clone(it.subquery), &guard, copies)?
                .update_data(|plan| Expr::ScalarSubquery(Subquery { subquery: plan.into(), ..it }))),
            other => Ok(Transformed::no(other)),
        };
        let names = NamePreserver::new(&node);
        let keeping_name = |expr: Expr| {
            if !expr.exists(|it| Ok(matches!(it, Expr::ScalarSubquery(_))))? {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            Ok(expr.transform_up(guard_within)?.update_data(|expr| name.restore(expr)))
        };
        let node = node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(keeping_name),
            _ => keeping_name(expr),
        })?;
        node.transform_data(|node| match node {
            LogicalPlan::Join(_) | LogicalPlan::Window(_) => node.map_children(|input| guarded(input, &guard, copies)),
            other => Ok(Transformed::no(other)),
        })
    };
    plan.transform_up_with_subqueries(guard_inputs).data()
}

fn builds_text(plan: &LogicalPlan) -> Result<bool> {
    let is_builder = |expr: &Expr| match expr {
        Expr::ScalarFunction(call) => call.func.inner().is::<Counted>(),
        Expr::AggregateFunction(call) => call.func.name() == "string_agg",
        Expr::WindowFunction(call) => call.fun.name() == "string_agg",
        _ => {
            expr.as_literal().and_then(|it| it.try_as_str()?).is_some_and(|it| it.len() as i64 > ALWAYS_COPYABLE_BYTES)
        }
    };
    let mut found = false;
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            found |= expr.exists(|expr| Ok(is_builder(expr)))?;
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(found)
}

/// The most rows for which a node evaluates its expressions at once.
fn rows_in_a_batch(node: &LogicalPlan, batch_rows: usize) -> usize {
    let rows = if let [only] = node.inputs()[..] { only.max_rows() } else { node.max_rows() };
    rows.map_or(batch_rows, |rows| rows.min(batch_rows))
}

/// Fails if the constant texts of a plan would not fit the limit once they are copied to every row of a batch.
pub(crate) fn check_constants(plan: &LogicalPlan, batch_rows: usize, limit: usize) -> Result<()> {
    let mut bytes = 0_usize;
    plan.apply_with_subqueries(|node| {
        let makes_columns =
            matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_));
        let mut in_a_row = 0;
        // Elsewhere a constant is only compared, unless a `CASE` makes a column of it.
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if !makes_columns && !matches!(expr, Expr::Case(_)) {
                    return Ok(TreeNodeRecursion::Continue);
                }
                in_a_row += constant_bytes(expr)?;
                Ok(TreeNodeRecursion::Jump)
            })
        })?;
        if in_a_row > 0 {
            bytes = bytes.saturating_add(in_a_row.saturating_mul(rows_in_a_batch(node, batch_rows)));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if bytes > limit {
        return resources_err!("its constant texts take {bytes} bytes in each batch of rows, and the limit is {limit}");
    }
    Ok(())
}

fn constant_bytes(expr: &Expr) -> Result<usize> {
    let mut bytes = 0;
    expr.apply(|expr| {
        bytes += expr.as_literal().and_then(|value| value.try_as_str()).flatten().map_or(0, str::len);
        // The values of a list are only compared.
        Ok(if let Expr::InList(_) = expr { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    Ok(bytes)
}

/// The same rows and columns, with each text passed through the [`guard`] if the plan builds any.
fn guarded(plan: LogicalPlan, guard: &ScalarUDF, copies: usize) -> Result<Transformed<LogicalPlan>> {
    let is_text = |field: &FieldRef| field.data_type().is_string() || field.data_type().is_binary();
    let schema = Arc::clone(plan.schema());
    if copies <= 1 || !schema.fields().iter().any(is_text) || !builds_text(&plan)? {
        return Ok(Transformed::no(plan));
    }
    let columns = schema.iter().map(|(table, field)| {
        let column = Expr::Column((table, field).into());
        match is_text(field) {
            true => guard.call(vec![column, lit(copies as u64)]).alias_qualified(table.cloned(), field.name()),
            false => column,
        }
    });
    let projection = Projection::try_new_with_schema(columns.collect(), plan.into(), Arc::clone(&schema))?;
    Ok(Transformed::yes(LogicalPlan::Projection(projection)))
}

/// A function of a text and a number of copies. It returns the text, or fails if those would take more than `limit` bytes.
pub(super) fn guard(limit: usize) -> ScalarUDF {
    Guard { signature: Signature::any(2, Volatility::Stable), limit }.into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guard {
    signature: Signature,
    limit: usize,
}

impl ScalarUDFImpl for Guard {
    fn name(&self) -> &str {
        GUARD
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        Ok(Arc::clone(&args.arg_fields[0]))
    }

    fn invoke_with_args(&self, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let most = |index: usize| Sizes::of(&args.args[index], 1).map(|sizes| sizes.most);
        let bytes = most(0)?;
        if bytes > ALWAYS_COPYABLE_BYTES && bytes.saturating_mul(most(1)?) as usize > self.limit {
            return resources_err!("a text of {bytes} bytes would be copied to each row of a batch");
        }
        Ok(args.args.swap_remove(0))
    }
}
