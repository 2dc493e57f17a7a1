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

#[path = "../examples/make_trace.rs"]
#[expect(dead_code, unreachable_pub, reason = "it is a program of its own")]
mod make_trace;

#[test]
fn the_example_trace_is_what_its_program_writes() {
    assert!(example() == make_trace::made_up_trace());
}
