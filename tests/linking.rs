//! The tree, the links and the attribution.

use crate::support::*;

const TREE: &str = "SELECT name, id, parent_id, depth, last_id FROM events ORDER BY id";

#[test]
fn events_nest_by_containment_in_any_file_order() {
    let mut space = space();
    let mut line = thread(&mut space, 1);
    line.span("crosses", 80, 40);
    line.span("child", 10, 20);
    line.span("outer", 0, 100);
    line.span("twin", 10, 20);
    line.span("instant at the end", 30, 0);
    line.span("async", 5, 500).stat("_a", 1);
    Fixture::of(space).check(
        TREE,
        &[
            "outer, 0, -, 0, 3",
            "child, 1, 0, 1, 3",
            "twin, 2, 1, 2, 3",
            "instant at the end, 3, 2, 3, 3",
            "async, 4, -, 0, 4",
            "crosses, 5, -, 0, 5",
        ],
    );
}

#[test]
fn nesting_is_decided_on_picoseconds() {
    let mut space = space();
    let mut line = thread(&mut space, 1);
    line.event("a", 100, 500);
    line.event("b", 200, 401);
    Fixture::of(space).check("SELECT depth FROM events", &["0", "0"]);
}

#[test]
fn self_time_goes_to_the_latest_started_open_event() {
    let mut space = space();
    let mut line = thread(&mut space, 1);
    line.span("outer", 0, 100);
    line.span("left", 10, 40);
    line.span("crosses left", 30, 40);
    line.span("crosses outer", 90, 30);
    Fixture::of(space).check("SELECT self_ns / 1000 FROM events ORDER BY start_ns", &["30", "20", "40", "30"]);
}

#[test]
fn a_graph_launch_owns_all_its_kernels_and_an_orphan_is_a_root() {
    let mut space = space();
    let mut python = space.plane("/host:CPU").line(1, "python");
    python.span("decode", 0, 10);
    python.span("cudaGraphLaunch", 1, 2).stat("correlation_id", 5);
    python.launch(8, 20, 1);
    stream(&mut space, 7).kernel("k1", 5, 100, 50);
    stream(&mut space, 7).kernel("inside k1", 5, 110, 10);
    stream(&mut space, 8).kernel("k2", 5, 0, 10);
    stream(&mut space, 8).span("CudaGraphExec:1", 100, 50).stat("correlation_id", 5);
    stream(&mut space, 7).kernel("orphan", 6, 200, 10);
    let trace = Fixture::of(space);
    trace.check(
        "SELECT name, launch_id, depth, self_ns, annotation FROM kernels ORDER BY name",
        &[
            "inside k1, 1, 2, 10000, decode",
            "k1, 1, 2, 50000, decode",
            "k2, 1, 2, 10000, decode",
            "orphan, -, 0, 10000, -",
        ],
    );
    trace.check("SELECT kind FROM events WHERE name LIKE 'CudaGraphExec%'", &["derived"]);
    trace.check("SELECT kind, from_id, count(*) FROM links GROUP BY 1, 2", &["launch, 1, 4"]);
    trace.check_warnings(&["launch_without_work, 1", "work_before_launch, 1", "work_without_launch, 1"]);
}

#[test]
fn a_reused_correlation_id_means_the_latest_earlier_call() {
    let mut space = space();
    for start in [0, 100] {
        thread(&mut space, 1).launch(1, start, 1);
        stream(&mut space, 7).kernel("k", 1, start + 10, 1);
    }
    Fixture::of(space).check("SELECT id, launch_id FROM kernels ORDER BY start_ns", &["1, 0", "3, 2"]);
}

#[test]
fn xla_titles_on_the_nvtx_line_attribute_the_threads_launches() {
    let mut space = space();
    let host = space.plane("/host:CPU");
    let mut calls = host.line(42, "Host Threads/42");
    for (id, start) in [(1, 12), (2, 22), (3, 42), (4, 52), (5, 62)] {
        calls.launch(id, start, 1);
    }
    let mut ranges = host.line(1 << 32, "Host Threads/42/NVTX");
    ranges.span("NVTX:forward", 0, 100);
    ranges.span("NVTX:TSL:XlaModule:#prefix=jit(f)/jit(main),hlo_module=jit_f,program_id=3#", 5, 90);
    ranges.span("NVTX:TSL:Thunk:#name=while,hlo_op=while.1#", 10, 20);
    ranges.span("NVTX:TSL:Thunk:#name=while/body/add[axes=(0,1)],hlo_op=fusion.2#", 20, 5);
    ranges.span("NVTX:TSL:Thunk:#name=,hlo_op=copy#", 40, 5);
    ranges.span("NVTX:TSL:Thunk:#hlo_op=command_buffer#", 50, 5);
    for id in 1..=5 {
        stream(&mut space, 7).kernel("k", id, 200 + id, 1);
    }
    let trace = Fixture::of(space);
    trace.check(
        "SELECT module, scope, op, annotation FROM kernels ORDER BY start_ns",
        &[
            "jit_f, jit(f)/jit(main)/while, while.1, forward",
            "jit_f, jit(f)/jit(main)/while/body/add[axes=(0,1)], fusion.2, forward",
            "jit_f, jit(f)/jit(main), copy, forward",
            "jit_f, jit(f)/jit(main), -, forward",
            "jit_f, jit(f)/jit(main), -, forward",
        ],
    );
    trace.check("SELECT name, stat_int(stats, 'program_id') FROM events WHERE depth = 1", &["NVTX:TSL:XlaModule:, 3"]);
}

const LINKS: &str =
    "SELECT a.name, b.name FROM links JOIN events a ON a.id = from_id JOIN events b ON b.id = to_id ORDER BY 1, 2";

#[test]
fn producers_meet_consumers_of_the_same_type_id_and_process() {
    let mut space = space();
    space.plane("/host:CPU").stat("process_id", 10);
    thread(&mut space, 1).span("p1", 0, 1).produces(2, u64::MAX);
    thread(&mut space, 2).span("p2", 0, 1).stat("_pt", 2).stat("_p", -1);
    thread(&mut space, 3).span("c1", 5, 1).consumes(2, u64::MAX);
    thread(&mut space, 4).span("other type", 5, 1).consumes(0, u64::MAX);
    thread(&mut space, 5).span("no type", 5, 1).stat("_c", u64::MAX);
    thread(&mut space, 6).span("tpu producer", 0, 1).produces(12, 7);
    let other = space.plane("/host:other").stat("process_id", 11);
    other.line(1, "a/1").span("other process", 5, 1).consumes(2, u64::MAX);
    other.line(2, "a/2").span("c2", 5, 1).consumes(2, u64::MAX).stat("_pid", 10);
    other.line(3, "a/3").span("tpu consumer", 5, 1).consumes(12, 7);
    Fixture::of(space).check(LINKS, &["p1, c1", "p1, c2", "p2, c1", "p2, c2", "tpu producer, tpu consumer"]);
}

#[test]
fn tensorflow_and_tpu_events_pair_by_their_ordinary_stats() {
    let mut space = space();
    thread(&mut space, 1).span("ExecutorState::Process", 0, 1).stat("id", 3).stat("iter_num", 0);
    thread(&mut space, 2).span("TpuExecuteOp", 5, 1).stat("id", 3).stat("iter_num", 0);
    thread(&mut space, 2).span("IteratorGetNextOp::DoCompute", 7, 1).stat("id", 4).stat("iter_num", 0);
    thread(&mut space, 3).span("EnqueueRequestLocked", 0, 1).stat("request_id", 3).stat("queue_addr", 0);
    thread(&mut space, 4).span("RunProgramRequest", 5, 1).stat("request_id", 3).stat("queue_addr", 0);
    Fixture::of(space)
        .check(LINKS, &["EnqueueRequestLocked, RunProgramRequest", "ExecutorState::Process, TpuExecuteOp"]);
}

#[test]
fn attribution_is_own_then_the_parents_then_what_links_agree_on() {
    let mut space = space();
    thread(&mut space, 1).span("p1", 0, 1).stat("hlo_module", "m").stat("hlo_op", "a").produces(0, 1);
    thread(&mut space, 2).span("p2", 0, 1).stat("hlo_module", "m").stat("hlo_op", "b").produces(0, 1);
    thread(&mut space, 3).span("c disputed", 5, 2).consumes(0, 1);
    thread(&mut space, 3).span("c disputed's child", 6, 1);
    thread(&mut space, 4).span("parent", 5, 9).stat("hlo_module", "n");
    thread(&mut space, 4).span("c nested", 6, 1).consumes(0, 1);
    thread(&mut space, 5).span("c own", 5, 1).stat("hlo_module", "o").consumes(0, 1);
    Fixture::of(space).check(
        "SELECT name, module, op FROM events WHERE name LIKE 'c %' ORDER BY name",
        &["c disputed, m, -", "c disputed's child, m, -", "c nested, n, -", "c own, o, -"],
    );
}

#[test]
fn a_cycle_of_links_still_passes_attribution_round() {
    for source in 0..4 {
        let mut space = space();
        thread(&mut space, source).span("outer", 0, 10).stat("hlo_module", "m").stat("step_num", 2);
        for id in 0..4 {
            thread(&mut space, id)
                .span(&format!("e{id}"), 1, 1)
                .produces(0, id as u64)
                .consumes(0, (id as u64 + 1) % 4);
        }
        let trace = Fixture::of(space);
        trace.check("SELECT DISTINCT module, step FROM events", &["m, 2"]);
        trace.check_warnings(&[]);
        assert_eq!(trace.walk("descendants", "e0", true), ["e1", "e2", "e3"]);
        assert_eq!(trace.walk("ancestors", "e0", true), ["e1", "e2", "e3", "outer"]);
    }
}

#[test]
fn a_thread_pool_link_reaches_each_root_of_its_region() {
    let mut space = space();
    let mut main = thread(&mut space, 1);
    main.span("caller", 0, 10).stat("hlo_module", "m");
    main.span("ThreadpoolListener::Record", 5, 0).produces(15, 1);
    let mut worker = thread(&mut space, 2);
    worker.span("before", 10, 5);
    worker.span("ThreadpoolListener::StartRegion", 20, 0).consumes(15, 1);
    worker.span("first", 20, 5);
    worker.span("its child", 21, 1);
    worker.span("second", 30, 10);
    worker.span("ThreadpoolListener::StopRegion", 40, 0);
    worker.span("after", 40, 5);
    let trace = Fixture::of(space);
    trace.check(
        "SELECT name, module FROM events WHERE line = 'worker/2' AND dur_ns > 0 ORDER BY start_ns",
        &["before, -", "first, m", "its child, m", "second, m", "after, -"],
    );
    trace.check("SELECT count(*) FROM events", &["9"]);
    assert_eq!(trace.walk("ancestors", "its child", true), ["ThreadpoolListener::Record", "caller", "first"]);
    assert_eq!(trace.walk("ancestors", "its child", false), ["first"]);
}

#[test]
fn an_id_that_would_make_too_many_links_is_skipped() {
    let mut space = space();
    for (id, consumers) in [(1, 64), (2, 65)] {
        for start in 0..64 {
            thread(&mut space, id).span("p", start, 1).produces(0, id as u64);
        }
        for start in 0..consumers {
            thread(&mut space, 10 + id).span("c", start, 1).consumes(0, id as u64);
        }
    }
    let trace = Fixture::of(space);
    trace.check("SELECT count(*) FROM links", &["4096"]);
    trace.check_warnings(&["context_skipped, 1"]);
}

#[test]
fn a_stack_and_a_chain_of_links_can_be_very_deep() {
    const DEPTH: i64 = 100_000;
    let mut space = space();
    thread(&mut space, 1).span("root", 0, 3 * DEPTH).stat("hlo_module", "m");
    for level in 1..DEPTH {
        thread(&mut space, 1).span("frame", level, 2 * (DEPTH - level));
        thread(&mut space, 2).span("hop", DEPTH - level, 0).consumes(0, level as u64).produces(0, level as u64 + 1);
    }
    thread(&mut space, 1).span("leaf", DEPTH, 0).produces(0, 1);
    let trace = Fixture::of(space);
    trace.check("SELECT max(depth), count(module) FROM events", &["100000, 200000"]);
    trace.check("SELECT count(*) FROM ancestors($trace, 100001, true)", &["199999"]);
    trace.check("SELECT count(*) FROM descendants($trace, 0, true)", &["199999"]);
}
