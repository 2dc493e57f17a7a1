//! The `step` column.

use crate::support::*;

const STEPS: &str = "SELECT name, step FROM events WHERE name <> 'train' ORDER BY name, start_ns";

#[test]
fn work_belongs_to_the_step_that_launched_it() {
    let mut space = space();
    let mut main = thread(&mut space, 1);
    main.step(7, 0, 100);
    main.launch(1, 90, 1);
    main.span("hand over", 95, 1).produces(0, 1);
    main.step(8, 100, 100);
    thread(&mut space, 2).span("late task", 150, 1).consumes(0, 1);
    stream(&mut space, 7).kernel("late kernel", 1, 150, 10);
    stream(&mut space, 7).kernel("orphan", 2, 170, 10);
    let trace = Fixture::of(space);
    trace.check(STEPS, &["cuLaunchKernel, 7", "hand over, 7", "late kernel, 7", "late task, 7", "orphan, -"]);
    trace.check_warnings(&["work_without_launch, 1"]);
}

#[test]
fn unlinked_host_work_takes_the_one_step_open_in_its_process() {
    let mut space = space();
    thread(&mut space, 1).span("around the steps", 0, 1000);
    thread(&mut space, 1).step(1, 0, 100);
    thread(&mut space, 1).step(2, 200, 100);
    thread(&mut space, 2).step(3, 250, 100);
    let mut worker = thread(&mut space, 3);
    worker.launch(1, 50, 1);
    worker.span("between steps", 100, 1);
    worker.span("during two", 260, 1);
    space.plane("/host:other").stat("process_id", 5).line(1, "a/1").span("other process", 50, 1);
    stream(&mut space, 7).kernel("kernel", 1, 210, 1);
    let trace = Fixture::of(space);
    trace.check(
        STEPS,
        &[
            "around the steps, -",
            "between steps, -",
            "cuLaunchKernel, 1",
            "during two, -",
            "kernel, 1",
            "other process, -",
        ],
    );
    trace.check_warnings(&["step_by_time, 1"]);
}

#[test]
fn links_from_two_steps_give_none() {
    let mut space = space();
    thread(&mut space, 1).step(1, 0, 100).produces(0, 9);
    thread(&mut space, 1).step(2, 100, 100).produces(0, 9);
    thread(&mut space, 2).span("batch", 150, 10).consumes(0, 9);
    thread(&mut space, 2).span("its child", 151, 1);
    Fixture::of(space).check(STEPS, &["batch, -", "its child, -"]);
}

#[test]
fn steps_with_no_number_count_from_zero() {
    let mut space = space();
    thread(&mut space, 1).span("request", 100, 10).stat("_r", 1);
    thread(&mut space, 2).span("TraceContext", 0, 10);
    thread(&mut space, 2).span("inner root", 1, 1).stat("_r", 1);
    Fixture::of(space).check(STEPS, &["TraceContext, 0", "inner root, 0", "request, 1"]);
}

#[test]
fn a_tensorflow_loops_iterations_are_its_steps() {
    let profile = || {
        let mut space = space();
        for (start, id, iteration) in [(0, 5, 0), (10, 5, 1), (20, 6, 0)] {
            thread(&mut space, 1).span("ExecutorState::Process", start, 5).stat("id", id).stat("iter_num", iteration);
        }
        space
    };
    Fixture::of(profile()).check("SELECT step FROM events ORDER BY id", &["0", "1", "-"]);

    let mut with_functional_loop = profile();
    with_functional_loop.plane("/host:CPU").event_metadata("WhileOp-StartBody");
    Fixture::of(with_functional_loop).check("SELECT count(step) FROM events", &["0"]);
}

#[test]
fn a_tpus_own_steps_count_where_the_host_marks_none() {
    let mut space = space();
    let tpu = space.plane("/device:TPU:0");
    tpu.line(1, "Steps").span("12", 0, 100);
    tpu.line(2, "XLA Modules").span("jit_f(1)", 10, 50);
    tpu.line(3, "XLA Ops").span("add", 20, 5);
    Fixture::of(space).check(STEPS, &["12, 12", "add, 12", "jit_f(1), 12"]);
}

#[test]
fn a_frame_that_lasts_for_many_steps_does_not_pass_on_the_first() {
    let mut space = space();
    thread(&mut space, 1).step(1, 0, 60);
    thread(&mut space, 1).step(2, 90, 60);
    thread(&mut space, 2).span("loop", 5, 200);
    thread(&mut space, 2).launch(1, 105, 1);
    stream(&mut space, 7).kernel("kernel", 1, 300, 1);
    Fixture::of(space).check(STEPS, &["cuLaunchKernel, 2", "kernel, 2", "loop, 1"]);
}
