//! The table functions, and how each reads its arguments.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Expr;
use planedb_schema::{RunHash, TraceId};
use planedb_storage::{TraceReader, Visible};

use super::computed::{Computed, Unit};
use super::model::{DEVICE_WORK, HOST_WORK};
use super::tables::{critical_path, diff, flamegraph, utilization};
use crate::error::external;
use crate::scan::{Origin, visible};

const MAX_LISTED: usize = 20;
const NANOSECONDS_IN_A_DAY: i64 = 86_400_000_000_000;

/// Some values for a message, with the middle left out if they are many.
pub(super) fn listed(values: impl IntoIterator<Item = impl Display>) -> String {
    let mut values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if values.len() > MAX_LISTED {
        let left_out = format!("{} more", values.len() - MAX_LISTED);
        values.splice(MAX_LISTED - 1..values.len() - 1, [left_out]);
    }
    values.join(", ")
}

pub(super) struct Arguments<'a> {
    values: Vec<&'a ScalarValue>,
    traces: Arc<Visible>,
    usage: &'static str,
}

impl Arguments<'_> {
    fn wrong<T>(&self) -> Result<T> {
        plan_err!("expected {}, with constants or parameters as its arguments", self.usage)
    }

    fn optional(&self, index: usize) -> Option<&ScalarValue> {
        self.values.get(index).copied().filter(|value| !value.is_null())
    }

    /// One of some words, of which the first is the default.
    fn choice(&self, index: usize, words: &[&'static str]) -> Result<&'static str> {
        let given = self.optional(index).map_or_else(|| words[0].to_owned(), |value| value.to_string().to_lowercase());
        let found = words.iter().find(|word| **word == given).copied();
        found.ok_or_else(|| plan_datafusion_err!("expected one of {} in {}, not '{given}'", listed(words), self.usage))
    }

    fn integer(&self, index: usize) -> Result<Option<i64>> {
        self.optional(index).map(|value| value.to_string().parse().or_else(|_| self.wrong())).transpose()
    }

    /// The traces of the run that an argument names, or the one with that id, by rank and time.
    fn traces(&self, index: usize) -> Result<Vec<Arc<TraceReader>>> {
        let Some(name) = self.optional(index).and_then(ScalarValue::try_as_str).flatten() else { return self.wrong() };
        let id: Option<TraceId> = name.parse().ok();
        let runs = id.map(RunHash::from).into_iter().chain([RunHash::of(name)]).collect();
        let mut traces = self.traces.of_runs(&runs).map_err(external)?.to_vec();
        traces.retain(|trace| trace.is_in_run(name) || Some(trace.summary().trace_id) == id);
        traces.sort_by_key(|trace| (trace.summary().rank, trace.summary().start_ns));
        if !traces.is_empty() {
            return Ok(traces);
        }
        let all = self.traces.all().map_err(external)?;
        match BTreeSet::from_iter(all.iter().map(|trace| format!("'{}'", trace.summary().run))) {
            runs if runs.is_empty() => plan_err!("there is no run or trace '{name}': the store is empty"),
            runs => plan_err!("there is no run or trace '{name}': the runs are {}", listed(runs)),
        }
    }
}

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    usage: &'static str,
    table: fn(&Arguments<'_>) -> Result<Computed>,
}

impl TableFunctionImpl for Function {
    fn call_with_args(&self, args: TableFunctionArgs<'_, '_>) -> Result<Arc<dyn TableProvider>> {
        let values = args.exprs().iter().filter_map(Expr::as_literal).collect();
        let arguments = Arguments { values, traces: visible(args.session()), usage: self.usage };
        if arguments.values.len() < args.exprs().len() || arguments.values.len() > self.usage.split(',').count() {
            return arguments.wrong();
        }
        Ok(Arc::new((self.table)(&arguments)?.named(Origin::call(self.name, args.exprs()))))
    }
}

pub(super) fn functions() -> [Function; 4] {
    [
        Function { name: "utilization", usage: "utilization(width)", table: utilization },
        Function { name: "critical_path", usage: "critical_path(trace_id [, step])", table: critical_path },
        Function { name: "flamegraph", usage: "flamegraph(run [, weight [, min_pct]])", table: flamegraph },
        Function { name: "diff", usage: "diff(a, b [, level])", table: diff },
    ]
}

fn utilization(arguments: &Arguments<'_>) -> Result<Computed> {
    let width = match arguments.optional(0) {
        Some(ScalarValue::IntervalMonthDayNano(Some(interval))) if interval.months == 0 => {
            Some(i64::from(interval.days).saturating_mul(NANOSECONDS_IN_A_DAY).saturating_add(interval.nanoseconds))
        }
        _ => arguments.integer(0)?,
    };
    if width.is_some_and(|width| width <= 0) {
        return plan_err!("the width of a bucket must be at least 1 nanosecond");
    }
    Ok(Computed::new::<utilization::Utilization>(Unit::Trace, move |job| utilization::compute(job, width)))
}

fn critical_path(arguments: &Arguments<'_>) -> Result<Computed> {
    let (traces, step) = (arguments.traces(0)?, arguments.integer(1)?);
    if traces.len() > 1 {
        let ids = listed(traces.iter().map(|trace| trace.summary().trace_id));
        return plan_err!("a critical path is of one trace, and that run has {ids}");
    }
    Ok(Computed::new::<critical_path::Piece<'_>>(Unit::Fixed(traces), move |job| critical_path::compute(job, step)))
}

fn flamegraph(arguments: &Arguments<'_>) -> Result<Computed> {
    let weighed = if arguments.choice(1, &["device", "host"])? == "device" { DEVICE_WORK } else { HOST_WORK };
    let min_pct = arguments.optional(2).map_or(Ok(0.01), |value| value.cast_to(&DataType::Float64)?.try_into())?;
    let compute = move |job: &mut _| flamegraph::compute(job, weighed, min_pct);
    Ok(Computed::new::<flamegraph::Frame<'_>>(Unit::Fixed(arguments.traces(0)?), compute))
}

fn diff(arguments: &Arguments<'_>) -> Result<Computed> {
    let (a, b) = (arguments.traces(0)?, arguments.traces(1)?);
    let level = arguments.choice(2, &[&diff::LEVELS[..], &["all"]].concat())?;
    let (in_a, levels) = (a.len(), if level == "all" { diff::LEVELS.to_vec() } else { vec![level] });
    Ok(Computed::new::<diff::Change<'_>>(Unit::Fixed([a, b].concat()), move |job| diff::compute(job, in_a, &levels)))
}
