//! The analysis library: views in SQL, tables that Rust computes, and the functions that they use.

mod arguments;
mod computed;
mod functions;
mod model;
#[cfg(test)]
mod reference;
mod row;
mod tables;
mod views;

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::prelude::SessionContext;

use self::computed::{Computed, Unit};
use self::tables::{
    attribution, breakdown, collectives, hlo_ops, idle_gaps, launches, memory, stalls, steps, utilization,
};
use self::views::{Library, VIEWS};

fn computed() -> [Computed; 12] {
    [
        Computed::new::<attribution::ModuleStats<'_>>(Unit::Trace, attribution::modules),
        Computed::new::<attribution::ScopeStats<'_>>(Unit::Trace, attribution::scopes),
        Computed::new::<attribution::OpStats<'_>>(Unit::Trace, attribution::ops),
        Computed::new::<hlo_ops::HloOp<'_>>(Unit::Trace, hlo_ops::compute),
        Computed::new::<breakdown::GpuBreakdown>(Unit::Trace, breakdown::compute),
        Computed::new::<utilization::Utilization>(Unit::Trace, |job| utilization::compute(job, None)),
        Computed::new::<steps::Step>(Unit::Trace, steps::compute),
        Computed::new::<stalls::StallRow<'_>>(Unit::Trace, stalls::compute),
        Computed::new::<idle_gaps::IdleGap<'_>>(Unit::Trace, idle_gaps::compute),
        Computed::new::<launches::Launch<'_>>(Unit::Trace, launches::compute),
        Computed::new::<memory::Memory<'_>>(Unit::Trace, memory::compute),
        Computed::new::<collectives::Collective>(Unit::Run, collectives::compute),
    ]
}

/// The name of every analysis that takes no arguments.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    VIEWS.map(|(name, _)| name).into_iter().chain(computed().map(|table| table.table.name))
}

/// Adds the library to the tables that are there. No table can be added afterwards, and the context must
/// outlive all queries.
pub(crate) fn register(context: &SessionContext) -> Result<()> {
    functions::register(context);
    for function in arguments::functions() {
        context.register_udtf(function.name, Arc::new(function));
    }
    for table in computed() {
        context.register_table(table.table.name, Arc::new(table))?;
    }
    let missing = || internal_datafusion_err!("there is no default schema");
    let catalog = context.catalog("datafusion").ok_or_else(missing)?;
    let tables = catalog.schema("public").ok_or_else(missing)?;
    let library = Library { tables, state: context.state_weak_ref(), planned: Default::default() };
    catalog.register_schema("public", Arc::new(library)).map(drop)
}
