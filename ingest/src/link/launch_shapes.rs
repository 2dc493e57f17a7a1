//! Corrects the grids and occupancies that profilers get wrong. The recorded values stay in each kernel's stats.

use foldhash::HashMap;
use indexmap::IndexSet;
use planedb_schema::gpu::{LaunchShape, Properties};
use planedb_schema::{Events, Field, Kind, Shape, Value};
use rayon::prelude::*;

use super::pieces::{Piece, Pieces};
use crate::recording::Recording;

const GRID: [Field; 3] = [Field::GridX, Field::GridY, Field::GridZ];
const BLOCK: [Field; 3] = [Field::BlockX, Field::BlockY, Field::BlockZ];

pub(super) fn mend(recording: &mut Recording, parents: &[u32], events: &mut Events) {
    count_grids_in_blocks(recording, parents, events);
    compute_occupancies(recording, events);
}

fn set(shape: &mut Shape, field: Field, value: Value) {
    shape.fields.retain(|&(other, _)| other != field);
    shape.fields.extend((value != Value::Null).then_some((field, value)));
}

/// Converts grids from threads to blocks. `hipExtModuleLaunchKernel` and `hipHccModuleLaunchKernel` take a grid of
/// threads, and Kineto records it unchanged. A kernel whose launch was not recorded is converted if all the recorded
/// launches of its name were such calls.
fn count_grids_in_blocks(recording: &mut Recording, parents: &[u32], events: &mut Events) {
    let Recording { shapes, texts, format, .. } = recording;
    let takes_threads =
        shapes.map(|it, _| ["hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel"].contains(&&texts[it.name]));
    if *format != "kineto" || !takes_threads.contains(&true) {
        return;
    }
    let names = shapes.map(|shape, _| (shape.kind == Kind::Kernel).then_some(shape.name));
    let kernels = (0..parents.len()).filter_map(|row| {
        let by_launch = events.shape.get(parents[row] as usize).map(|&launch| takes_threads[launch as usize]);
        Some((row, names[events.shape[row] as usize]?, by_launch))
    });
    let kernels: Vec<_> = kernels.collect();
    let mut by_name = HashMap::default();
    for (name, in_threads) in kernels.iter().filter_map(|&(_, name, by_launch)| Some((name, by_launch?))) {
        *by_name.entry(name).or_insert(true) &= in_threads;
    }
    let mut variants = HashMap::default();
    for (row, ..) in kernels.into_iter().filter(|(_, name, own)| own.or(by_name.get(name).copied()) == Some(true)) {
        let old = events.shape[row];
        events.shape[row] = *variants.entry(old).or_insert_with(|| {
            shapes.add_variant(old, |shape, _| {
                // The stat is as recorded, even in a trace that is being linked again.
                let recorded = shape.stats.iter().rfind(|stat| &texts[stat.key] == "grid").map(|stat| stat.value);
                let Some(Value::Json(recorded)) = recorded else { return };
                let threads = serde_json::from_str::<Vec<u32>>(&texts[recorded]).unwrap_or_default();
                for ((grid, block), threads) in GRID.into_iter().zip(BLOCK).zip(threads) {
                    let size = shape.fields.iter().find(|(field, _)| *field == block).and_then(|(_, it)| it.as_i64());
                    let blocks = size.filter(|&size| size > 0).map(|size| u64::from(threads).div_ceil(size as u64));
                    set(shape, grid, blocks.map_or(Value::Null, |blocks| Value::Int(blocks as i64)));
                }
            })
        });
    }
}

/// Computes the occupancy where the trace lacks it. Kineto writes 0 for a kernel with over 48 KiB of shared memory and
/// for every kernel on ROCm, and other profilers write nothing.
fn compute_occupancies(recording: &mut Recording, events: &mut Events) {
    let Recording { shapes, texts, tracks, planes, source, .. } = recording;
    let limits_of = |(index, plane): (usize, &planedb_schema::Plane)| {
        Properties::of(source, index, plane.device?, |id| &texts[id]).sm_limits()
    };
    let limits: Vec<_> = planes.iter().enumerate().map(limits_of).collect();
    let is_kernel = shapes.map(|shape, _| shape.kind == Kind::Kernel);

    // Each piece first gives its kernels new shapes of its own, which it numbers after the shapes that exist.
    let first_new = shapes.shapes.len() as u32;
    let pieces = Pieces::of(tracks);
    let Events { shape: column, first_number, numbers, .. } = events;
    let wanted = pieces.with(column).map(|(Piece { line, rows }, column)| {
        let mut wanted = IndexSet::<_, foldhash::fast::RandomState>::default();
        let limits = limits[line.plane as usize];
        let is_device = planes[line.plane as usize].device.is_some();
        for (row, old) in rows.clone().zip(column).filter(|(_, old)| is_device && is_kernel[**old as usize]) {
            let field = |field| shapes.shapes[*old as usize].field(field, &numbers[first_number[row] as usize..]);
            let recorded = field(Field::OccupancyPct).as_f64();
            if recorded > Some(0.0) || recorded.is_none() && limits.is_none() {
                continue;
            }
            let launch = limits.and_then(|_| LaunchShape::of(|it| field(it).as_i64()));
            *old = first_new + wanted.insert_full((*old, line.plane, launch)).0 as u32;
        }
        wanted
    });
    let wanted: Vec<_> = wanted.collect();

    let mut variants = HashMap::default();
    let mut variant_of = |key @ (old, plane, launch): (u32, u32, _)| {
        *variants.entry(key).or_insert_with(|| {
            let occupancy =
                limits[plane as usize].zip(launch).and_then(|(limits, launch)| limits.occupancy_pct(launch));
            shapes.add_variant(old, |shape, _| {
                set(shape, Field::OccupancyPct, occupancy.map_or(Value::Null, Value::float))
            })
        })
    };
    let made = Vec::from_iter(wanted.into_iter().map(|keys| Vec::from_iter(keys.into_iter().map(&mut variant_of))));
    pieces.with(column).zip(made).filter(|(_, made)| !made.is_empty()).for_each(|((_, column), made)| {
        for shape in column.iter_mut().filter(|shape| **shape >= first_new) {
            *shape = made[(*shape - first_new) as usize];
        }
    });
}
