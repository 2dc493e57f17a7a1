//! Holds the text that queries build to their memory limit.
//!
//! DataFusion counts what sorts, joins and aggregations keep, but not what an expression makes, and `s || s` doubles a
//! batch in one step. So each function that builds text first reserves the size of its result, and the result keeps that
//! reservation until it is dropped. The reservations come from a pool of their own, as large as DataFusion's: a sort
//! takes all of a pool before it spills, which would leave nothing for the text that it waits for.
//!
//! Text also grows where one value is repeated in many rows. [`copies`] checks the operators that do so, and [`windows`]
//! counts `string_agg` over a window.

mod copies;
mod windows;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::buffer::Buffer;
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use arrow::compute::kernels::length::length;
use arrow::compute::{cast, concat, max, min, sum};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, exec_err, resources_err};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Documentation, Expr, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::prelude::SessionContext;

pub(crate) use self::copies::{check_constants, guard_copies};

/// The longest text that `repeat`, `lpad` and `rpad` make. A batch of rows has thousands of them.
const MAX_MADE_BYTES: i64 = 16 << 10;
/// The most by which replacing may be able to lengthen a text.
const MAX_ADDED_BYTES: i64 = 1 << 20;
/// A smaller result is not counted once it is made.
const LEAST_COUNTED_BYTES: usize = 64 << 10;

const BUILDERS: &str = "concat concat_ws initcap lower lpad overlay regexp_match regexp_replace repeat replace reverse rpad \
                        split_part substr_index translate upper";

/// Puts counting versions in place of the functions that build text, and of the operator `||`.
pub(crate) fn register(context: &SessionContext, limit: usize) {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(limit));
    let counted = |function| ScalarUDF::from(Counted { function, pool: Arc::clone(&pool) });
    let state = context.state_ref();
    let builders = BUILDERS.split_whitespace().filter_map(|name| state.read().scalar_functions().get(name).cloned());
    let builders = Vec::from_iter(builders.map(counted));
    builders.iter().for_each(|function| context.register_udf(function.clone()));

    let concatenate = counted(Arc::new(Concatenate(Signature::any(2, Volatility::Immutable)).into()));
    // A worker finds a plan's functions by their names.
    context.register_udf(concatenate.clone());
    context.register_udf(copies::guard(limit));
    context.add_analyzer_rule(Arc::new(UseCounted { builders, concatenate, pool }));
}

#[derive(Debug)]
struct Counted {
    function: Arc<ScalarUDF>,
    pool: Arc<dyn MemoryPool>,
}

impl Counted {
    fn invoke_in_halves(&self, args: &ScalarFunctionArgs, reservation: MemoryReservation) -> Result<ArrayRef> {
        let invoke = |first: usize, number_rows: usize| {
            let slice = |argument: &ColumnarValue| match argument {
                ColumnarValue::Array(values) => ColumnarValue::Array(values.slice(first, number_rows)),
                constant => constant.clone(),
            };
            let part = ScalarFunctionArgs { args: args.args.iter().map(slice).collect(), number_rows, ..args.clone() };
            self.invoke_with_args(part)?.into_array(number_rows)
        };
        let half = args.number_rows / 2;
        let whole = concat(&[&invoke(0, half)?, &invoke(half, args.number_rows - half)?])?;
        holding(whole, reservation)
    }
}

impl PartialEq for Counted {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Counted {}

impl Hash for Counted {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}

impl ScalarUDFImpl for Counted {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn aliases(&self) -> &[String] {
        self.function.aliases()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.function.documentation()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.function.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        self.function.return_field_from_args(args)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let sizes = args.args.iter().map(|argument| Sizes::of(argument, args.number_rows));
        let bytes = result_bytes(self.name(), &sizes.collect::<Result<Vec<_>>>()?, args.number_rows as i64)?;
        let reservation = MemoryConsumer::new("the text that it builds").register(&self.pool);
        let reserved = match i32::try_from(bytes.max(0)) {
            Ok(bytes) => reservation.try_grow(bytes as usize),
            Err(_) => resources_err!("the text that it builds takes over 2 GiB in one batch of rows"),
        };
        // The size for replacing is that of a match at every byte, and the real size is usually far smaller.
        let has_rows = args.number_rows > 1 && args.args.iter().any(|it| matches!(it, ColumnarValue::Array(_)));
        if reserved.is_err() && has_rows && self.name().ends_with("replace") {
            return self.invoke_in_halves(&args, reservation).map(ColumnarValue::Array);
        }
        reserved?;
        Ok(match self.function.invoke_with_args(args)? {
            ColumnarValue::Array(texts) => ColumnarValue::Array(holding(texts, reservation)?),
            constant => constant,
        })
    }
}

/// An argument's lengths in bytes if it is text, and its values if it is a number.
#[derive(Clone, Copy, Default)]
struct Sizes {
    least: i64,
    most: i64,
    total: i64,
}

impl Sizes {
    fn of(argument: &ColumnarValue, rows: usize) -> Result<Self> {
        let values = argument.to_array(if let ColumnarValue::Array(values) = argument { values.len() } else { 1 })?;
        let sizes = if values.data_type().is_numeric() { Ok(values) } else { length(&values) };
        // Other types, such as null, have no size to speak of.
        let Ok(sizes) = sizes else { return Ok(Self::default()) };
        let sizes = cast(&sizes, &DataType::Int64)?;
        let sizes = sizes.as_primitive::<Int64Type>();
        let copies = if sizes.len() == 1 { rows as i64 } else { 1 };
        let total = sum(sizes).unwrap_or(0).saturating_mul(copies);
        Ok(Self { least: min(sizes).unwrap_or(0), most: max(sizes).unwrap_or(0), total })
    }
}

/// About the most bytes that a function can make of a batch. It fails if one text alone could grow too much.
fn result_bytes(name: &str, arguments: &[Sizes], rows: i64) -> Result<i64> {
    let all = arguments.iter().map(|argument| argument.total).fold(0, i64::saturating_add);
    let replaced = |text: &Sizes, new: &Sizes, shortest_match: i64| {
        let bytes = text.total.saturating_mul(new.most) / shortest_match.max(1);
        (bytes.max(text.total), text.most.saturating_mul(new.most - 1), MAX_ADDED_BYTES)
    };
    let (bytes, in_one_text, limit) = match (name, arguments) {
        ("repeat", [text, count]) => {
            (text.total.saturating_mul(count.most), text.most.saturating_mul(count.most), MAX_MADE_BYTES)
        }
        ("lpad" | "rpad", [_, count, ..]) => (rows.saturating_mul(count.most), count.most, MAX_MADE_BYTES),
        ("replace", [text, old, new]) => replaced(text, new, old.least),
        // Only with flags does `regexp_replace` replace more than once.
        ("regexp_replace", [text, _, new, _]) => replaced(text, new, 1),
        ("concat_ws", [separator, texts @ ..]) => {
            (all.saturating_add(separator.total.saturating_mul(texts.len() as i64)), 0, 0)
        }
        // Their numbers are positions, and not sizes.
        ("regexp_match" | "split_part" | "substr_index", [text, ..]) => (text.total, 0, 0),
        ("overlay", [text, new, ..]) => (text.total.saturating_add(new.total), 0, 0),
        _ => (all, 0, 0),
    };
    if in_one_text > limit {
        return exec_err!("{name} could add over {limit} bytes to one text");
    }
    Ok(bytes)
}

/// The same texts, in an array that keeps their size reserved for as long as it lives.
fn holding(texts: ArrayRef, reservation: MemoryReservation) -> Result<ArrayRef> {
    struct Held {
        buffer: Buffer,
        _reservation: MemoryReservation,
    }

    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.buffer
        }
    }

    let data = texts.to_data();
    let mut buffers = data.buffers().to_vec();
    let bytes = buffers.iter().map(Buffer::len).sum();
    let Some(last) = buffers.last_mut().filter(|_| bytes >= LEAST_COUNTED_BYTES) else { return Ok(texts) };
    reservation.try_resize(bytes)?;
    *last = bytes::Bytes::from_owner(Held { buffer: last.clone(), _reservation: reservation }).into();
    Ok(make_array(data.into_builder().buffers(buffers).build()?))
}

/// `a || b` as a function. Both arguments have one type by the time that the operator is replaced.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Concatenate(Signature);

impl ScalarUDFImpl for Concatenate {
    fn name(&self) -> &str {
        "concatenate"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match types {
            [DataType::FixedSizeBinary(a), DataType::FixedSizeBinary(b)] => {
                DataType::FixedSizeBinary(a.saturating_add(*b))
            }
            _ => types[0].clone(),
        })
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let is_nullable = args.arg_fields.iter().any(|field| field.is_nullable());
        let types = Vec::from_iter(args.arg_fields.iter().map(|field| field.data_type().clone()));
        Ok(Field::new(self.name(), self.return_type(&types)?, is_nullable).into())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = ColumnarValue::values_to_arrays(&args.args)?;
        Ok(ColumnarValue::Array(concat_elements_dyn(&texts[0], &texts[1])?))
    }
}

/// Replaces what builds text and does not count it yet, such as `||`, by a counting version. It keeps the columns' names.
#[derive(Debug)]
struct UseCounted {
    /// Syntax such as `OVERLAY(a PLACING b FROM 1)` finds its function without looking up its name.
    builders: Vec<ScalarUDF>,
    concatenate: ScalarUDF,
    pool: Arc<dyn MemoryPool>,
}

impl AnalyzerRule for UseCounted {
    fn name(&self) -> &str {
        "count_concatenations"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let replace = |expr| match expr {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::StringConcat, right }) => {
                Ok(Transformed::yes(self.concatenate.call(vec![*left, *right])))
            }
            Expr::ScalarFunction(call) => Ok(match self.builders.iter().find(|it| it.name() == call.name()) {
                Some(counted) if *counted != *call.func => Transformed::yes(counted.call(call.args)),
                _ => Transformed::no(Expr::ScalarFunction(call)),
            }),
            Expr::WindowFunction(window) => Ok(windows::counted(window, &self.pool)),
            other => Ok(Transformed::no(other)),
        };
        let rewrite = |node: LogicalPlan| {
            let names = NamePreserver::new(&node);
            let keeping_name = |expr: Expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(replace)?.update_data(|expr| name.restore(expr)))
            };
            // Each member of a grouping set is a column of its own.
            node.map_expressions(|expr| match expr {
                Expr::GroupingSet(_) => expr.map_children(keeping_name),
                _ => keeping_name(expr),
            })
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}
