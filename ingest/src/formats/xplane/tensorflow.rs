//! Finds the steps of a TensorFlow job, where they depend on the ids of its function calls.

use foldhash::{HashMap, HashSet};
use planedb_schema::Value;
use rayon::prelude::*;

use crate::formats::stats::Stats;
use crate::recording::{Batch, Recording, StepMark, StepRole};

/// With any of these in the trace, iterations belong to a functional loop and are not steps.
const FUNCTIONAL_LOOPS: [&str; 5] = ["WhileOp-EvalCond", "WhileOp-StartBody", "ForOp", "ParallelForOp", "ForeverOp"];

pub(super) fn find_steps(recording: &mut Recording) {
    exclude_input_pipeline(recording);
    mark_iterations(recording);
}

/// `tf.data` runs its map functions as the training loop runs a step. Only the id of the call tells them apart.
fn exclude_input_pipeline(recording: &mut Recording) {
    let Recording { shapes, batches, texts, source, .. } = recording;
    let keys_of = |is_wanted: &dyn Fn(&str, Option<StepMark>) -> bool| {
        shapes.map(|shape, hints| {
            let stats = is_wanted(&texts[shape.name], hints.step).then(|| Stats::new(source.stats_of(shape), texts))?;
            Some((stats.number("id")?, Value::Null))
        })
    };
    let calls = keys_of(&|name, _| name.starts_with("InstantiatedCapturedFunction::Run"));
    if calls.iter().all(Option::is_none) {
        return;
    }
    let roots = keys_of(&|name, step| name == "FunctionRun" || matches!(step, Some(StepMark::Unnumbered)));
    let slots = shapes.map(|shape, _| shape.slots as usize);
    let ids: HashSet<_> = keyed_events(batches, &slots, &calls).into_iter().filter_map(|event| event.id).collect();
    let mut variants = HashMap::default();
    for Keyed { shape, id, .. } in keyed_events(batches, &slots, &roots) {
        if id.is_some_and(|id| ids.contains(&id)) {
            let exclude = || shapes.add_variant(*shape, |_, hints| hints.step_role = StepRole::InputPipeline);
            *shape = *variants.entry(*shape).or_insert_with(exclude);
        }
    }
}

/// A job that trains inside one graph loop marks no steps. Each iteration shows as executor events with one `id` and a
/// rising `iter_num`, while an ordinary function call has only iteration 0.
fn mark_iterations(recording: &mut Recording) {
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
    let events = keyed_events(batches, &slots, &keys);
    let loops: HashSet<_> = events.iter().filter(|event| event.iteration != Some(0)).map(|event| event.id).collect();
    let mut variants = HashMap::default();
    for Keyed { shape, .. } in events.into_iter().filter(|event| loops.contains(&event.id)) {
        let step = keys[*shape as usize].map(|(_, iteration)| StepMark::Numbered(iteration));
        *shape = *variants.entry(*shape).or_insert_with(|| shapes.add_variant(*shape, |_, hints| hints.step = step));
    }
}

/// An event whose shape has a key, with the key's values.
struct Keyed<'a> {
    shape: &'a mut u32,
    id: Option<i64>,
    iteration: Option<i64>,
}

fn keyed_events<'a>(batches: &'a mut [Batch], slots: &[usize], keys: &[Option<(Value, Value)>]) -> Vec<Keyed<'a>> {
    let events = batches.par_iter_mut().with_max_len(1).flat_map_iter(|batch| {
        let mut rest = &batch.numbers[..];
        batch.shape.iter_mut().filter_map(move |shape| {
            let numbers;
            (numbers, rest) = rest.split_at(slots[*shape as usize]);
            let (id, iteration) = keys[*shape as usize]?;
            Some(Keyed { shape, id: id.resolve(numbers).as_i64(), iteration: iteration.resolve(numbers).as_i64() })
        })
    });
    events.collect()
}
