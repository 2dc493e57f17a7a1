//! Counts the text that `string_agg` makes over a window.
//!
//! Each row gets the text of its whole frame, so the total grows with the square of the rows, and DataFusion may hold all
//! of it at once. It therefore stays reserved until the query ends.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Expr, ReversedUDAF, Signature, WindowFunctionDefinition,
};

pub(super) fn counted(mut window: Box<WindowFunction>, pool: &Arc<dyn MemoryPool>) -> Transformed<Expr> {
    match &mut window.fun {
        WindowFunctionDefinition::AggregateUDF(function) if function.name() == "string_agg" => {
            let reservation = MemoryConsumer::new("the text that it builds").register(pool).into();
            *function = Arc::new(Counted { function: Arc::clone(function), reservation }.into());
            Transformed::yes(Expr::WindowFunction(window))
        }
        _ => Transformed::no(Expr::WindowFunction(window)),
    }
}

#[derive(Clone, Debug)]
struct Counted {
    function: Arc<AggregateUDF>,
    reservation: Arc<MemoryReservation>,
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

impl AggregateUDFImpl for Counted {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.function.return_type(types)
    }

    fn state_fields(&self, args: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.function.state_fields(args)
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Reversed(Arc::new(self.clone().into()))
    }

    fn accumulator(&self, args: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let inner = self.function.accumulator(args)?;
        Ok(Box::new(CountingAccumulator { inner, new_rows: 0, reservation: Arc::clone(&self.reservation) }))
    }
}

#[derive(Debug)]
struct CountingAccumulator {
    inner: Box<dyn Accumulator>,
    /// The rows since the last result. With `OVER ()` there is one result, which they all get.
    new_rows: usize,
    reservation: Arc<MemoryReservation>,
}

impl Accumulator for CountingAccumulator {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.new_rows += values.first().map_or(0, |texts| texts.len());
        self.inner.update_batch(values)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let text = self.inner.evaluate()?;
        let bytes = text.try_as_str().flatten().map_or(0, str::len);
        self.reservation.try_grow(bytes.saturating_mul(std::mem::take(&mut self.new_rows).max(1)))?;
        Ok(text)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }
}
