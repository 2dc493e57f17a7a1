//! Traces that the scripts in `recorders/` recorded. `data/README.md` says where and how.

use crate::support::*;

#[test]
fn jax_ops_on_pool_threads_carry_their_module_scope_and_step() {
    let trace = Fixture::read(project_file("tests/data/jax-cpu.xplane.pb.gz"));
    trace.check(
        "SELECT module, step, annotation, count(*), count(scope), bool_and(line LIKE 'tf_XLA%')
         FROM events WHERE kind = 'device_op' AND module = 'jit_train_step' GROUP BY 1, 2, 3 ORDER BY 2",
        &[10, 11, 12]
            .map(|step| format!("jit_train_step, {step}, update weights, 10, 10, true"))
            .each_ref()
            .map(String::as_str),
    );
    trace.check("SELECT DISTINCT step, annotation FROM events WHERE module = 'jit_evaluate'", &["-, validation"]);
    trace.check(
        "SELECT DISTINCT scope, phase FROM events WHERE op = 'wrapped_tanh' AND step = 11",
        &["jit(train_step)/jvp(encoder)/tanh, forward"],
    );

    for op in
        trace.rows("SELECT id, step FROM events WHERE kind = 'device_op' AND module = 'jit_train_step' ORDER BY id")
    {
        let (id, step) = op.split_once(", ").unwrap();
        trace.check(
            &format!("SELECT stat(stats, 'step_num') FROM ancestors($trace, {id}, true) WHERE name = 'train'"),
            &[step],
        );
    }
}

#[test]
fn pytorch_ops_carry_their_module_step_and_phase() {
    Fixture::read(project_file("tests/data/torch-cpu.pt.trace.json.gz")).check(
        "SELECT name, scope, phase, annotation, array_agg(DISTINCT step ORDER BY step) FROM events
         WHERE name IN ('aten::addmm', 'aten::mm', 'aten::threshold_backward') OR phase = 'optimizer' AND name = 'aten::add_'
         GROUP BY 1, 2, 3, 4 ORDER BY 1, 2",
        &[
            "aten::add_, -, optimizer, Optimizer.step#SGD.step, [1,2]",
            "aten::addmm, Sequential_0/Linear_0, forward, compute gradients, [1,2]",
            "aten::addmm, Sequential_0/Linear_1, forward, compute gradients, [1,2]",
            "aten::mm, Sequential_0/Linear_0, backward, compute gradients, [1,2]",
            "aten::mm, Sequential_0/Linear_1, backward, compute gradients, [1,2]",
            "aten::threshold_backward, Sequential_0/ReLU_0, backward, compute gradients, [1,2]",
        ],
    );
}

#[path = "../examples/make_trace.rs"]
#[expect(dead_code, unreachable_pub, reason = "it is a program of its own")]
mod make_trace;

#[test]
fn the_example_trace_is_what_its_program_writes() {
    assert!(example() == make_trace::made_up_trace());
}
