//! Real traces from GPUs and TPUs, against values that an independent reader computed.

use std::collections::BTreeMap;

use planedb::{Database, IngestOptions};
use serde_json::Value;

use crate::support::*;

fn check_folder(folder: &str) {
    let Some(corpus) = corpus() else { return };
    let expected: BTreeMap<String, BTreeMap<String, Value>> =
        serde_json::from_slice(&std::fs::read(corpus.join("expected.json")).unwrap()).unwrap();
    let files: Vec<_> = expected.iter().filter(|(file, _)| file.starts_with(folder)).collect();
    assert!(!files.is_empty());
    for (place, (file, values)) in files.into_iter().flat_map(|file| Place::each().map(move |place| (place, file))) {
        let trace = Fixture::at(place, &std::fs::read(corpus.join(file)).unwrap());
        for (key, value) in values {
            let sql = match key.as_str() {
                "source_events" => "SELECT count(*) FROM events".to_owned(),
                "kernels" => "SELECT count(*) FROM kernels".to_owned(),
                "kernel_ns" => "SELECT coalesce(sum(dur_ns), 0) FROM kernels".to_owned(),
                "kernels_with_launch" => "SELECT count(launch_id) FROM kernels".to_owned(),
                "graph_ns" => "SELECT sum(dur_ns) FROM events WHERE kind = 'graph'".to_owned(),
                grouped => {
                    let column = grouped.strip_prefix("kernel_ns_by_").expect("a known key");
                    format!(
                        "SELECT {column}, sum(dur_ns) FROM kernels WHERE {column} IS NOT NULL GROUP BY 1 ORDER BY 1"
                    )
                }
            };
            let rows = match value {
                Value::Object(groups) => {
                    BTreeMap::from_iter(groups).iter().map(|(name, ns)| format!("{name}, {ns}")).collect()
                }
                single => vec![single.to_string()],
            };
            assert_eq!(trace.rows(&sql), rows, "{key} of {file}");
        }
    }
}

#[test]
fn every_xplane_matches() {
    check_folder("xplane/");
}

#[test]
fn every_kineto_trace_matches() {
    check_folder("kineto/");
}

#[test]
fn every_nsight_export_matches() {
    check_folder("nsys/");
}

#[test]
fn the_damaged_xplane_is_refused() {
    let Some(corpus) = corpus() else { return };
    let error = Database::in_memory().ingest(corpus.join("xplane/damaged-tpu.xplane.pb"), &IngestOptions::default());
    assert!(error.unwrap_err().to_string().contains("damaged-tpu.xplane.pb: not a readable XPlane"));
}

#[test]
fn every_tpu_op_has_the_module_that_its_program_id_names() {
    let Some(corpus) = corpus() else { return };
    Fixture::read(corpus.join("xplane/tpu-v6e-4chip-inference.xplane.pb")).check(
        "SELECT count(*) > 1000, count(*) = count(m.name) FROM events o
         LEFT JOIN (SELECT DISTINCT name FROM events WHERE line = 'XLA Modules') m
           ON m.name = o.module || '(' || stat(o.stats, 'program_id') || ')'
         WHERE o.kind = 'device_op'",
        &["true, true"],
    );
}

#[test]
fn the_answer_survives_sigkill_and_is_the_same_by_every_way_in() {
    let Some(corpus) = corpus() else { return };
    let file = corpus.join("xplane/jax08-rocm-mi300-attention.xplane.pb");
    for place in Place::each() {
        assert_eq!(place.serve(&[]).post("/ingest", std::fs::read(&file).unwrap()).status, 201);

        let server = place.serve(&[]);
        let served = server.post("/query", TIME_BY_MODULE).json();
        assert_eq!(served[0], serde_json::json!({"module": "jit_matmul", "ns": 2_095_080}));
        let query = ["query", TIME_BY_MODULE, "--format", "json"];
        let [mut of_server, mut of_file] = [(); 2].map(|()| planedb(&query));
        for command in [of_server.args(["--server", &server.url]), of_file.arg(&file), &mut place.command(&query)] {
            assert_eq!(serde_json::from_str::<Value>(&run(command).unwrap()).unwrap(), served);
        }
        assert_eq!(Value::from(objects(&place.open(), TIME_BY_MODULE)), served);
    }
}

#[test]
fn backward_kernels_have_their_step_and_their_forward_module() {
    let Some(corpus) = corpus() else { return };
    Fixture::read(corpus.join("kineto/hta-v100-ns-resolution.pt.trace.json.gz"))
        .check("SELECT sum(dur_ns), count(*) - count(step) FROM kernels WHERE phase = 'backward'", &["313196213, 0"]);
    Fixture::read(corpus.join("kineto/mi300-resnet-checkpoint-modules-rccl.pt.trace.json.gz")).check(
        "SELECT DISTINCT split_part(module, '_', 1), phase FROM kernels WHERE op = 'aten::convolution_backward'",
        &["Conv2d, backward"],
    );
}
