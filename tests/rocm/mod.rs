//! ROCm's profilers: the databases rocpd and rpd, and rocprofv3's JSON and CSV.

mod long_files;

use planedb::{Database, IngestOptions};
use serde_json::json;

use crate::support::*;

const WORK: &str = "SELECT w.kind, w.name, w.device, w.stream, w.dur_ns, p.name, w.annotation FROM events w \
                    LEFT JOIN events p ON p.id = w.parent_id WHERE w.device IS NOT NULL AND w.kind <> 'counter' ORDER BY w.start_ns";
/// What each of rocprofv3's three forms gives for the same small job.
const EXPECTED_WORK: [&str; 2] =
    ["memcpy, Memcpy HtoD, 0, 0, 50, hipMemcpy, load", "kernel, scale(float*), 0, 0, 700, hipLaunchKernel, -"];

fn check_small_job(trace: &Fixture) {
    trace.check(WORK, &EXPECTED_WORK);
    trace.check(
        "SELECT grid_x, block_x, registers, shared_bytes, stat_float(stats, 'SQ_WAVES') FROM kernels",
        &["4, 256, 12, 512, 16.0"],
    );
    trace.check("SELECT device, name, vendor, sms FROM devices", &["0, AMD Instinct MI300X, AMD, 304"]);
    trace.check(
        "SELECT allocator, change_bytes, allocated_bytes FROM memory ORDER BY start_ns",
        &["hip:0, 4096, 4096", "hip:0, -4096, 0"],
    );
    trace.check_warnings(&["no_wall_clock, 1"]);
}

/// One process's set of tables. Its ids are the same for every `pid`, as in a merged file.
fn rocpd(pid: i64, version: &str) -> String {
    let tables = format!(
        r#"CREATE TABLE rocpd_metadata@(id INTEGER PRIMARY KEY, tag, value); INSERT INTO rocpd_metadata@ VALUES (1, 'schema_version', '{version}');
        CREATE TABLE rocpd_string@(id INTEGER PRIMARY KEY, string);
        INSERT INTO rocpd_string@ VALUES (1, 'HIP_RUNTIME_API_EXT'), (2, 'MARKER_CORE_RANGE_API'), (3, 'hipMemcpy'), (4, 'hipLaunchKernel'),
            (5, 'roctxThreadRangeA'), (6, 'MEMORY_COPY_HOST_TO_DEVICE'), (7, 'KERNEL_DISPATCH'), (8, 'roctxMarkA');
        CREATE TABLE rocpd_info_node@(hostname); INSERT INTO rocpd_info_node@ VALUES ('node3');
        CREATE TABLE rocpd_info_process@(pid, command, environment); INSERT INTO rocpd_info_process@ VALUES ({pid}, 'train --key=s3cret', '{{"HF_TOKEN": "s3cret"}}');
        CREATE TABLE rocpd_info_thread@(id, tid, name); INSERT INTO rocpd_info_thread@ VALUES (1, 77, NULL);
        CREATE TABLE rocpd_info_agent@(id, type, type_index, name, product_name, extdata);
        INSERT INTO rocpd_info_agent@ VALUES (0, 'CPU', 0, 'epyc', 'epyc', '{{}}'), (1, 'GPU', 0, 'gfx942', 'AMD Instinct MI300X', '{{"cu_count": 304}}');
        CREATE TABLE rocpd_event@(id INTEGER PRIMARY KEY, category_id, stack_id, correlation_id, extdata);
        INSERT INTO rocpd_event@ VALUES (1, 2, 1, 0, '{{"message": "load"}}'), (2, 1, 2, 0, '{{}}'), (3, 6, 2, 0, '{{}}'), (4, 1, 3, 0, '{{}}'),
            (5, 7, 3, 0, '{{}}'), (6, 2, 4, 0, '{{"message": "done"}}');
        CREATE TABLE rocpd_region@(tid, start, "end", name_id, event_id);
        INSERT INTO rocpd_region@ VALUES (1, 1000, 1200, 5, 1), (1, 1010, 1100, 3, 2), (1, 1300, 1310, 4, 4);
        CREATE TABLE rocpd_arg@(event_id, name, value); INSERT INTO rocpd_arg@ VALUES (2, 'sizeBytes', '4096');
        CREATE TABLE rocpd_info_kernel_symbol@(id, kernel_name, display_name, arch_vgpr_count, accum_vgpr_count);
        INSERT INTO rocpd_info_kernel_symbol@ VALUES (9, '_Z5scalePf.kd', 'scale(float*)', 8, 4);
        CREATE TABLE rocpd_kernel_dispatch@(agent_id, kernel_id, queue_id, stream_id, graph_exec_id, graph_node_id, start, "end", group_segment_size,
            workgroup_size_x, grid_size_x, event_id);
        INSERT INTO rocpd_kernel_dispatch@ VALUES (1, 9, 1, 0, 6, 2, 1320, 2020, 512, 256, 1000, 5);
        CREATE TABLE rocpd_memory_copy@(start, "end", name_id, src_agent_id, dst_agent_id, size, stream_id, event_id);
        INSERT INTO rocpd_memory_copy@ VALUES (1020, 1070, 6, 0, 1, 4096, 0, 3);
        CREATE TABLE rocpd_memory_allocate@(tid, agent_id, type, start, address, size);
        INSERT INTO rocpd_memory_allocate@ VALUES (1, NULL, 'FREE', 3000, 64, 0), (1, 1, 'ALLOC', 900, 64, 4096);
        CREATE TABLE rocpd_info_pmc@(id, name, agent_id); INSERT INTO rocpd_info_pmc@ VALUES (1, 'SQ_WAVES', 1), (2, 'power', 1);
        CREATE TABLE rocpd_track@(id, tid, name_id); INSERT INTO rocpd_track@ VALUES (1, 1, 8);
        CREATE TABLE rocpd_sample@(id, track_id, timestamp, event_id); INSERT INTO rocpd_sample@ VALUES (1, 1, 2500, 6), (2, 1, 1500, NULL);
        CREATE TABLE rocpd_pmc_event@(event_id, pmc_id, value REAL, sample_id);
        INSERT INTO rocpd_pmc_event@ VALUES (5, 1, 10, NULL), (5, 1, 6, NULL), (NULL, 2, 300.5, 2);"#
    );
    tables.replace('@', &format!("_{pid}"))
}

#[test]
fn rocpd_gives_work_with_its_launches_counters_and_memory_and_no_secret() {
    let trace = Fixture::new(&sqlite(&rocpd(10, "3.0.3")));
    check_small_job(&trace);
    trace.check("SELECT format, host FROM traces", &["rocpd, node3"]);
    trace.check("SELECT stat_int(stats, 'graph id') FROM kernels", &["6"]);
    trace.check(
        "SELECT name, kind, tid, value FROM events JOIN lines USING (line_id)
         WHERE name IN ('done', 'power') ORDER BY 1",
        &["done, annotation, 77, -", "power, counter, -, 300.5"],
    );
    trace.check("SELECT stat_int(stats, 'sizeBytes') FROM events WHERE name = 'hipMemcpy'", &["4096"]);
    assert!(
        !["planes", "events", "lines"]
            .iter()
            .any(|it| trace.rows(&format!("SELECT * FROM {it}")).concat().contains("s3cret"))
    );
}

#[test]
fn a_merged_rocpd_keeps_its_processes_apart_and_an_unknown_schema_is_refused() {
    let trace = Fixture::new(&sqlite(&(rocpd(10, "3") + &rocpd(20, "3"))));
    trace.check(
        "SELECT gpu.pid, cpu.pid FROM kernels k JOIN events call ON call.id = k.parent_id
         JOIN planes gpu ON gpu.plane_id = k.plane_id JOIN planes cpu ON cpu.plane_id = call.plane_id ORDER BY 1",
        &["10, 10", "20, 20"],
    );
    assert!(refusal(sqlite(&rocpd(10, "4.0.0"))).contains("its schema is version 4.0.0, and planedb reads 3"));
}

#[test]
fn rpd_of_schema_3_has_its_ranges_in_a_table_of_their_own() {
    let trace = Fixture::new(&sqlite(
        r#"CREATE TABLE rocpd_metadata(tag, value); INSERT INTO rocpd_metadata VALUES ('schema_version', '3');
        CREATE TABLE rocpd_string(id, string);
        INSERT INTO rocpd_string VALUES (1, ''), (2, 'UserMarker'), (3, 'hipExtModuleLaunchKernel'), (4, 'KernelExecution'), (5, 'gemm'), (6, 'FillBuffer'), (7, 'SQ_WAVES');
        CREATE TABLE rocpd_ustring(id, string); INSERT INTO rocpd_ustring VALUES (1, ''), (2, 'aten::mm');
        CREATE TABLE rocpd_api(id, pid, tid, start, "end", apiName_id, args_id);
        INSERT INTO rocpd_api VALUES (4294967297, 5, 5, 100, 200, 2, 2), (4294967298, 5, 5, 110, 120, 3, 1);
        CREATE TABLE rocpd_op(id, gpuId, queueId, start, "end", description_id, opType_id);
        INSERT INTO rocpd_op VALUES (1, 2, 0, 130, 500, 5, 4), (2, 2, 0, 600, 610, 1, 6);
        CREATE TABLE rocpd_api_ops(api_id, op_id); INSERT INTO rocpd_api_ops VALUES (4294967298, 1);
        CREATE TABLE rocpd_kernelapi(api_ptr_id, gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ, groupSegmentSize);
        INSERT INTO rocpd_kernelapi VALUES (4294967298, 1024, 2, 1, 256, 1, 1, '');
        CREATE TABLE rocpd_counter(op_id, name_id, value); INSERT INTO rocpd_counter VALUES (1, 7, 3.0);
        CREATE TABLE rocpd_monitor(deviceType, deviceId, monitorType, start, value); INSERT INTO rocpd_monitor VALUES ('gpu', 4, 'sclk', 150, '134');"#,
    ));
    trace.check(
        "SELECT name, op, grid_x, grid_y, shared_bytes, stat_float(stats, 'SQ_WAVES') FROM kernels",
        &["gemm, aten::mm, 4, 2, -, 3.0"],
    );
    trace.check(
        "SELECT name, value FROM events WHERE kind IN ('memset', 'counter') ORDER BY 1",
        &["Memset, -", "gpu 4 sclk, 134.0"],
    );
}

fn results_json() -> String {
    let times = |start: i64, end: i64, id: i64| json!({"thread_id": 77, "start_timestamp": start, "end_timestamp": end, "correlation_id": {"internal": id}});
    let record =
        |kind: i64, operation: i64, times, more| with(with(times, json!({"kind": kind, "operation": operation})), more);
    let launch = json!({"dispatch_info": {"agent_id": {"handle": 901}, "queue_id": {"handle": 1}, "kernel_id": 9, "dispatch_id": 1, "group_segment_size": 512,
                        "grid_size": {"x": 1000, "y": 1, "z": 1}, "workgroup_size": {"x": 256, "y": 1, "z": 1}}});
    let kernel = with(times(1320, 2020, 3), launch);
    let kinds = [
        ("HIP_RUNTIME_API", json!(["hipMemcpy", "hipLaunchKernel"])),
        ("MARKER_CORE_RANGE_API", json!(["roctxThreadRangeA"])),
        ("MEMORY_COPY", json!(["MEMORY_COPY_HOST_TO_DEVICE"])),
        ("MEMORY_ALLOCATION", json!(["MEMORY_ALLOCATION_ALLOCATE", "MEMORY_ALLOCATION_FREE"])),
    ];
    let waves = |value| json!({"counter_id": {"handle": 5}, "value": value});
    json!({"rocprofiler-sdk-tool": [{
        "metadata": {"pid": 10, "command": ["--key=s3cret"]},
        "agents": [{"id": {"handle": 900}, "type": 1, "logical_node_type_id": 0},
                   {"id": {"handle": 901}, "type": 2, "logical_node_type_id": 0, "product_name": "AMD Instinct MI300X", "cu_count": 304}],
        "counters": [{"id": {"handle": 5}, "name": "SQ_WAVES"}],
        "strings": {"buffer_records": kinds.map(|(kind, operations)| json!({"kind": kind, "operations": operations})), "marker_api": [{"key": 1, "value": "load"}]},
        "kernel_symbols": [{"kernel_id": 9, "formatted_kernel_name": "scale(float*)", "arch_vgpr_count": 8, "accum_vgpr_count": 4}],
        "callback_records": {"counter_collection": [{"dispatch_data": kernel, "records": [waves(10.0), waves(6.0)]}]},
        "buffer_records": {
            "kernel_dispatch": [kernel],
            "hip_api": [record(0, 0, times(1010, 1100, 2), json!({})), record(0, 1, times(1300, 1310, 3), json!({}))],
            "marker_api": [record(1, 0, times(1000, 1200, 1), json!({}))],
            "memory_copy": [record(2, 0, times(1020, 1070, 2), json!({"src_agent_id": {"handle": 900}, "dst_agent_id": {"handle": 901}, "bytes": 4096}))],
            "memory_allocation": [record(3, 0, times(900, 901, 0), json!({"agent_id": {"handle": 901}, "address": "0x40", "allocation_size": 4096})),
                                  record(3, 1, times(3000, 3001, 0), json!({"address": 64}))],
        },
    }]})
    .to_string()
}

#[test]
fn rocprofv3s_json_gives_the_same() {
    check_small_job(&Fixture::new(&results_json()));
    assert!(refusal(&results_json()[..500]).contains("rocprofv3 JSON file: it is cut short"));
}

const KERNELS_CSV: &str = "\"Kind\",\"Agent_Id\",\"Queue_Id\",\"Dispatch_Id\",\"Kernel_Name\",\"Correlation_Id\",\"Start_Timestamp\",\"End_Timestamp\",\
    \"LDS_Block_Size\",\"VGPR_Count\",\"Accum_VGPR_Count\",\"Workgroup_Size_X\",\"Grid_Size_X\"\n\
    \"KERNEL_DISPATCH\",\"Agent 1\",1,1,\"scale(float*)\",3,1320,2020,512,8,4,256,1000\n";

fn csv_files() -> [(&'static str, &'static str); 7] {
    [
        (
            "agent_info",
            "Node_Id,Logical_Node_Id,Agent_Type,Cu_Count,Name,Product_Name\n0,0,CPU,96,epyc,epyc\n1,1,GPU,304,gfx942,AMD Instinct MI300X\n",
        ),
        ("kernel_trace", KERNELS_CSV),
        (
            "hip_api_trace",
            "\u{feff}\"Domain\",Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\r\n\
             HIP_RUNTIME_API,hipMemcpy,10,77,2,1010,1100\r\nHIP_RUNTIME_API,hipLaunchKernel,10,77,3,1300,1310\r\n,,,,,,\r\n",
        ),
        (
            "marker_api_trace",
            "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\nMARKER_CORE_API,load,10,77,1,1000,1200",
        ),
        (
            "memory_copy_trace",
            "Kind,Direction,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
             MEMORY_COPY,MEMORY_COPY_HOST_TO_DEVICE,CPU 0,GPU 0,2,1020,1070\n",
        ),
        (
            "memory_allocation_trace",
            "Kind,Operation,Agent_Id,Allocation_Size,Address,Start_Timestamp,End_Timestamp\n\
             M,MEMORY_ALLOCATION_ALLOCATE,Agent 1,4096,0x40,900,901\nM,MEMORY_ALLOCATION_FREE,,0,0x40,3000,3001\n",
        ),
        (
            "counter_collection",
            "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n\
             1,1,scale(float*),SQ_WAVES,10.0,1320,2020\n1,1,scale(float*),SQ_WAVES,6,1320,2020\n",
        ),
    ]
}

#[test]
fn the_csv_files_of_a_process_are_one_trace_wherever_they_come_from() {
    check_small_job(&Fixture::new(&csv_files().map(|(_, text)| text).join("\n")));
    let folder = tempfile::tempdir().unwrap();
    let mut archive = tar::Builder::new(Vec::new());
    for (pid, (name, text)) in ["10", "20"].into_iter().flat_map(|pid| csv_files().map(|file| (pid, file))) {
        let name = format!("{pid}_{name}.csv");
        std::fs::write(folder.path().join(&name), text.replace(",10,77,", &format!(",{pid},77,"))).unwrap();
        archive.append_path_with_name(folder.path().join(&name), name).unwrap();
    }
    let db = Database::in_memory();
    let options = IngestOptions::default();
    let from_folder = db.ingest(folder.path(), &options).unwrap();
    assert_eq!((from_folder.traces.len(), from_folder.skipped.len()), (2, 0));
    assert_eq!(db.ingest_reader(&archive.into_inner().unwrap()[..], &options).unwrap().traces.len(), 2);
    db.ingest(folder.path().join("20_hip_api_trace.csv"), &options).unwrap();
    let place = Place::folder();
    let server = place.serve(&[]);
    run(planedb(&["ingest", "--server", &server.url]).arg(folder.path())).unwrap();
    let sql = "SELECT pid, count(parent_id) AS launched FROM kernels JOIN planes USING (trace_id, plane_id) GROUP BY 1 ORDER BY 1";
    assert_eq!(rows(&db, sql), ["10, 1", "20, 1"]);
    assert_eq!(
        run(&mut planedb(&["query", sql, "--format", "csv", "--server", &server.url])).unwrap(),
        "pid,launched\n10,1\n20,1\n"
    );

    std::fs::write(folder.path().join("10_results.json"), results_json()).unwrap();
    let found = planedb::find_traces(folder.path()).unwrap();
    assert_eq!(found.traces.len(), 2);
    assert_eq!(found.skipped[0].reason, "10_results.json beside it holds the same recording");
}

#[test]
fn a_csv_file_that_a_spreadsheet_has_changed_is_refused_with_the_cause() {
    let rounded = (0..4)
        .fold(KERNELS_CSV.to_owned(), |text, _| text + "K,1,1,1,k,3,1614963487781910,1614963487791990,0,0,0,1,1\n");
    for (text, cause) in [
        (KERNELS_CSV.replace(',', ";"), "commas must separate its columns"),
        (
            KERNELS_CSV.replace("1320", "1.61496E+15"),
            "row 1 of the kernels: Start_Timestamp is \"1.61496E+15\": a spreadsheet has rounded",
        ),
        (rounded, "every time ends in 0: a spreadsheet has rounded"),
        (KERNELS_CSV.replace(",256,1000", ""), "row 1 of the kernels: it has 11 values for 13 columns"),
        ("Start_Timestamp,End_Timestamp\n1,2\n".to_owned(), "it is not a table of kernels"),
    ] {
        assert!(refusal(&text).contains(cause), "{}", refusal(&text));
    }
}

#[test]
fn the_corpus_has_the_values_that_an_independent_reader_found() {
    let Some(corpus) = corpus() else { return };
    let totals = "SELECT count(*), sum(dur_ns), count(parent_id) FROM kernels";
    let top = "SELECT left(name, 22), count(*), sum(dur_ns) FROM kernels GROUP BY name ORDER BY 3 DESC LIMIT 1";
    let others =
        "SELECT count(*) FILTER (WHERE kind = 'memcpy'), sum(dur_ns) FILTER (WHERE kind = 'memcpy') FROM events";
    let counts =
        "SELECT count(*) FILTER (WHERE kind <> 'counter'), count(*) FILTER (WHERE kind = 'counter') FROM events";
    let ranges = "SELECT count(*) FROM events WHERE kind IN ('op', 'annotation')";
    let graphs = "SELECT count(*), sum(kernels) FROM graphs";
    type Checks<'a> = &'a [(&'a str, &'a str)];
    let files: [(&str, Checks<'_>); 6] = [
        (
            "rocm/rocpd-gfx1250-kernels-only.db.gz",
            &[
                (totals, "5, 48884, 0"),
                (top, "__amd_rocclr_copyBuffe, 1, 26450"),
                ("SELECT DISTINCT device FROM kernels", "0"),
            ],
        ),
        (
            "rocm/rpd-vllm-hip-graphs.rpd.gz",
            &[
                (totals, "8948, 407137675, 8948"),
                (top, "Cijk_Alik_Bljk_F8HS_BH, 64, 111476918"),
                (others, "1176, 9487406"),
                (ranges, "11884"),
                (
                    "SELECT count(*), sum(k.dur_ns) FROM kernels k JOIN events p ON p.id = k.parent_id WHERE p.name = 'hipGraphLaunch'",
                    "7720, 90905793",
                ),
                (graphs, "20, 7720"),
            ],
        ),
        (
            "rocm/rocprofv3-mi350-train.results.json.gz",
            &[(totals, "43915, 4441741378, 0"), (top, "ncclDevKernel_Generic_, 1310, 4158756678")],
        ),
        (
            "rocm/rocprofv3-taylor.kernel_trace.csv",
            &[(totals, "64, 5631771322, 0"), (top, "taylor_for_consecutive, 20, 2616828733")],
        ),
        (
            "perfetto/rocprofv3-taylor.pftrace",
            &[
                (totals, "64, 7540118525, 64"),
                (top, "taylor_for_consecutive, 20, 3607669238"),
                (others, "12, 63498327"),
                (counts, "867, 64"),
            ],
        ),
        (
            "perfetto/rocprofsys-matmul-counters.pftrace",
            &[
                (totals, "1, 363361, 1"),
                (top, "mat_mult(float*, float, 1, 363361"),
                (others, "3, 165760"),
                (counts, "90, 563"),
            ],
        ),
    ];
    for (file, checks) in files {
        let trace = Fixture::read(corpus.join(file));
        checks.iter().for_each(|(sql, expected)| assert_eq!(trace.rows(sql), [*expected], "{file}: {sql}"));
    }
}

#[test]
fn csv_files_of_several_processes_are_refused_and_counters_need_no_times() {
    let calls = "Domain,Function,Process_Id,Start_Timestamp,End_Timestamp\nHIP,a,10,1,2\nHIP,a,20,3,4\n";
    let kernels = "Guid,Kernel_Name,Start_Timestamp,End_Timestamp\nx,a,1,2\ny,a,3,4\n";
    for text in [calls, kernels] {
        assert!(refusal(text).contains("it is of a second process"), "{}", refusal(text));
    }
    let counters = "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n1,scale(float*),SQ_WAVES,16\n";
    Fixture::new(&format!("{KERNELS_CSV}{counters}"))
        .check("SELECT dur_ns, stat_float(stats, 'SQ_WAVES') FROM kernels", &["700, 16.0"]);
}

#[test]
fn a_chrome_trace_is_not_skipped_for_a_database_with_rocprofv3s_name() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("results.db"), sqlite("CREATE TABLE A(x)")).unwrap();
    std::fs::write(
        folder.path().join("results.json"),
        json!({"traceEvents": [kernel_span("k", 7, 0, 5, 1)]}).to_string(),
    )
    .unwrap();
    assert_eq!(planedb::find_traces(folder.path()).unwrap().traces, [folder.path().join("results.json")]);
}
