//! Finds the steps of a TensorFlow job that trains inside one graph loop.
//!
//! Such a job marks no steps. Each iteration shows as executor events with one `id` and a rising
//! `iter_num`, while an ordinary function call has only iteration 0.

use foldhash::{HashMap, HashSet};
use planedb_schema::Value;

use crate::formats::stats::Stats;
use crate::recording::{Batch, Recording, StepMark};

/// With any of these in the trace, iterations belong to a functional loop and are not steps.
const FUNCTIONAL_LOOPS: [&str; 5] = ["WhileOp-EvalCond", "WhileOp-StartBody", "ForOp", "ParallelForOp", "ForeverOp"];

pub(super) fn mark_iterations(recording: &mut Recording) {
    let Recording { shapes, batches, texts, source, .. } = recording;
    let keys = shapes.map(|shape, _| {
        let stats =
            (&texts[shape.name] == "ExecutorState::Process").then(|| Stats::new(source.stats_of(shape), texts))?;
        Some((stats.number("id")?, stats.number("iter_num")?))
    });
    let has_functional_loop = source.definitions.iter().any(|it| FUNCTIONAL_LOOPS.contains(&&texts[it.name]));
    let has_steps = shapes.hints.iter().any(|hints| matches!(hints.step, Some(StepMark::Numbered(_))));
    if has_functional_loop || has_steps || keys.iter().all(Option::is_none) {
        return;
    }

    let slots = shapes.map(|shape, _| shape.slots as usize);
    let mut loops = HashSet::default();
    for_each_executor_event(batches, &slots, &keys, |_, id, iteration| {
        if iteration != Some(0) {
            loops.insert(id);
        }
    });
    if loops.is_empty() {
        return;
    }
    let mut variants = HashMap::default();
    for_each_executor_event(batches, &slots, &keys, |shape, id, _| {
        if loops.contains(&id) {
            let step = keys[*shape as usize].map(|(_, iteration)| StepMark::Numbered(iteration));
            *shape =
                *variants.entry(*shape).or_insert_with(|| shapes.add_variant(*shape, |_, hints| hints.step = step));
        }
    });
}

fn for_each_executor_event(
    batches: &mut [Batch],
    slots: &[usize],
    keys: &[Option<(Value, Value)>],
    mut visit: impl FnMut(&mut u32, Option<i64>, Option<i64>),
) {
    for batch in batches {
        let mut rest = &batch.numbers[..];
        for shape in &mut batch.shape {
            let numbers;
            (numbers, rest) = rest.split_at(slots[*shape as usize]);
            if let Some((id, iteration)) = keys[*shape as usize] {
                visit(shape, id.resolve(numbers).as_i64(), iteration.resolve(numbers).as_i64());
            }
        }
    }
}
