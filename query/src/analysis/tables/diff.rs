//! `diff`.

use std::collections::BTreeMap;

use datafusion::common::Result;
use foldhash::HashMap;
use planedb_schema::{Kind, KindSet};

use crate::analysis::computed::Job;
use crate::analysis::model::{ALL_KINDS, DEVICE_WORK, Event, Trace, step_spans};
use crate::analysis::row::row;

/// A change of less than this share is `same`, however steady the steps are.
const MIN_CHANGE: f64 = 0.02;

row! {
    /// `diff(a, b [, level])` compares two runs, or traces given their ids, with real changes first and the largest
    /// first among them. `level` is `'kernel'`, the default, `'op'`, `'module'`, `'total'` or `'all'`.
    ///
    /// Figures are means over the steps of all traces, so runs of different lengths compare, and work outside steps
    /// is left out. If any trace has no steps, each trace counts as one step. The work is device work, or if neither
    /// run has any, the self time of host ops. The `total` rows are `work time` and `step time`.
    pub(crate) struct Change<'a> in "diff" {
        /// The row's place in that order.
        position: u32,
        /// `kernel`, `op`, `module` or `total`.
        level: &'static str,
        /// Which one. Null for work that has no op or module.
        name: Option<&'a str>,
        /// `slower`, `faster`, `appeared`, `vanished`, or `same` for a change of under 2% or within the noise: three
        /// standard errors, and up to five with few steps.
        change: &'static str,
        /// Its time for each step of `a`.
        a_ns: f64,
        /// Its time for each step of `b`.
        b_ns: f64,
        /// `b_ns - a_ns`.
        delta_ns: f64,
        /// That as a share of `a_ns`.
        delta_pct: Option<f64>,
        /// The standard deviation between the steps of `a`. Null with one step.
        a_spread_ns: Option<f64>,
        /// Likewise of `b`.
        b_spread_ns: Option<f64>,
        /// Its events for each step of `a`.
        a_count: f64,
        /// Likewise of `b`.
        b_count: f64,
    }
}

pub(crate) const LEVELS: [&str; 4] = ["kernel", "op", "module", "total"];

/// One name's time in the steps of one run that have it, by the step's position.
#[derive(Default)]
struct Series {
    times: BTreeMap<usize, f64>,
    events: u64,
}

#[derive(Default)]
struct Side {
    steps: usize,
    series: HashMap<(&'static str, Option<String>), Series>,
}

impl Side {
    fn add(&mut self, trace: &Trace, by_step: bool, work: KindSet, levels: &[&'static str]) {
        let summary = trace.reader.summary();
        let spans = if by_step { step_spans(trace) } else { Vec::new() };
        let positions: HashMap<_, _> = spans.iter().map(|span| span.number).zip(self.steps..).collect();
        let mut periods: Vec<_> = spans.iter().map(|span| span.end - span.start).collect();
        if !by_step {
            periods.push(summary.end_ns - summary.start_ns);
        }
        let mut groups: HashMap<_, (Event<'_>, f64, u64)> = HashMap::default();
        for event in trace.lines_with(work).flat_map(|line| line.rows.clone()).map(|row| trace.at(row)) {
            let position =
                if by_step { event.step().and_then(|it| positions.get(&it).copied()) } else { Some(self.steps) };
            if let Some(position) = position.filter(|_| work.contains(event.kind())) {
                let (_, ns, count) =
                    groups.entry((position, event.shape(), event.context_id())).or_insert((event, 0.0, 0));
                (*ns, *count) = (*ns + event.self_ns() as f64, *count + 1);
            }
        }

        let mut own: HashMap<_, Series> = HashMap::default();
        let mut record = |level, name, position, ns, events| {
            let series = own.entry((level, name)).or_default();
            *series.times.entry(position).or_default() += ns;
            series.events += events;
        };
        for ((position, ..), (event, ns, events)) in groups {
            let kernel = if event.kind() == Kind::Op { event.op() } else { Some(event.short_name()) };
            let names = LEVELS.into_iter().zip([kernel, event.op(), event.module(), Some("work time")]);
            names.filter(|(level, _)| levels.contains(level)).for_each(|it| record(it.0, it.1, position, ns, events));
        }
        for (&period, position) in periods.iter().zip(self.steps..).filter(|_| levels.contains(&"total")) {
            record("total", Some("step time"), position, period as f64, 1);
        }
        for ((level, name), Series { times, events }) in own {
            let series = self.series.entry((level, name.map(str::to_owned))).or_default();
            series.times.extend(times);
            series.events += events;
        }
        self.steps += periods.len();
    }
}

/// The mean of `count` values, of which those not given are 0, and their variance if there are several.
fn moments(values: impl Iterator<Item = f64> + Clone, count: usize) -> (f64, Option<f64>) {
    let mean = values.clone().sum::<f64>() / count as f64;
    let zeros = (count - values.clone().count()) as f64;
    let squares = values.map(|value| (value - mean).powi(2)).sum::<f64>() + zeros * mean.powi(2);
    (mean + 0.0, (count > 1).then(|| squares / (count - 1) as f64))
}

/// The largest difference of means that chance explains.
fn noise([a, b]: [&Series; 2], variances: [Option<f64>; 2], steps: [usize; 2]) -> f64 {
    let mut variance =
        variances.iter().zip(steps).map(|(variance, steps)| variance.unwrap_or(0.0) / steps as f64).sum::<f64>();
    // Steps that differ in the same way in both runs, as the first often does, are not noise.
    if steps[0] == steps[1] && steps[0] > 1 {
        let mut differences = b.times.clone();
        a.times.iter().for_each(|(&position, ns)| *differences.entry(position).or_default() -= ns);
        variance = variance.min(moments(differences.values().copied(), steps[0]).1.unwrap_or(0.0) / steps[0] as f64);
    }
    (3.0 + 2.0 / (steps[0].min(steps[1]).max(2) - 1) as f64) * variance.sqrt()
}

/// The first `in_a` of the job's traces are those of `a`.
pub(crate) fn compute(job: &mut Job, in_a: usize, levels: &[&'static str]) -> Result<()> {
    let mut work = KindSet::of(&[Kind::Op]);
    for trace in &job.traces {
        if trace.lines().map_err(crate::error::external)?.iter().any(|line| line.kinds.intersects(DEVICE_WORK)) {
            work = DEVICE_WORK;
        }
    }
    let read = |by_step| {
        let mut sides = [Side::default(), Side::default()];
        for index in 0..job.traces.len() {
            let side = &mut sides[usize::from(index >= in_a)];
            let before = side.steps;
            side.add(&job.load(index, if by_step { ALL_KINDS } else { work })?, by_step, work, levels);
            if side.steps == before {
                return Ok(None);
            }
        }
        Result::<_>::Ok(Some(sides))
    };
    let sides = read(true)?.map_or_else(|| read(false).map(Option::unwrap_or_default), Ok)?;

    let (absent, steps) = (Series::default(), sides.each_ref().map(|side| side.steps));
    let only_in_b = sides[1].series.keys().filter(|key| !sides[0].series.contains_key(key));
    let rows = sides[0].series.keys().chain(only_in_b).map(|key| {
        let series = sides.each_ref().map(|side| side.series.get(key).unwrap_or(&absent));
        let [(a_ns, a), (b_ns, b)] = [0, 1].map(|side| moments(series[side].times.values().copied(), steps[side]));
        let delta_ns = b_ns - a_ns;
        Change {
            position: 0,
            level: key.0,
            name: key.1.as_deref(),
            change: match series.map(|series| series.events) {
                [0, _] => "appeared",
                [_, 0] => "vanished",
                _ if delta_ns.abs() <= noise(series, [a, b], steps).max(MIN_CHANGE * a_ns) => "same",
                _ if delta_ns > 0.0 => "slower",
                _ => "faster",
            },
            a_ns,
            b_ns,
            delta_ns,
            delta_pct: (a_ns > 0.0).then(|| 100.0 * delta_ns / a_ns),
            a_spread_ns: a.map(f64::sqrt),
            b_spread_ns: b.map(f64::sqrt),
            a_count: series[0].events as f64 / steps[0] as f64,
            b_count: series[1].events as f64 / steps[1] as f64,
        }
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|a, b| {
        let by_effect =
            (a.change == "same").cmp(&(b.change == "same")).then(b.delta_ns.abs().total_cmp(&a.delta_ns.abs()));
        let [x, y] = [a, b].map(|row| (LEVELS.iter().position(|level| *level == row.level), row.name));
        by_effect.then(x.cmp(&y))
    });
    rows.iter_mut().zip(0..).for_each(|(row, position)| row.position = position);
    job.emit(0, &rows)
}
