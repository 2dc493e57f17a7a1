//! Workers that die, hang, refuse, or are asked for too much.

use std::fs;
use std::io::Read;
use std::thread::scope;

use super::{add, csv, serve_with};
use crate::support::*;

const TOTAL: &str = "SELECT sum(dur_ns) AS ns FROM kernels";
/// Every worker needs every other for this, and no row comes before the end.
const JOINED: &str = "SELECT sum(a.id * b.dur_ns) AS n FROM kernels a, kernels b";
const ENDLESS: &str =
    "SELECT count(*) FROM kernels a, kernels b, kernels c, kernels d WHERE a.id + b.id + c.id + d.id < 0";
const TOKEN: &str = "a-token-for-workers-only";

/// Twelve traces, with 7,800 ns in all.
fn stored() -> Place {
    let place = Place::folder();
    let db = place.open();
    (1..=12).for_each(|number| _ = add(&db, "a", kernels(100, number)));
    place
}

#[test]
fn a_worker_that_dies_or_hangs_in_a_query_gives_a_retry_and_the_next_goes_on_without_it() {
    let place = stored();
    let expected = csv(&place.serve(&[]), JOINED);
    let workers = [(); 4].map(|()| place.work(&[]));
    let mut server = serve_with(&place, &workers.each_ref(), 4, &[]);
    for (victim, signal, left) in [(0, "KILL", 3), (1, "STOP", 2)] {
        // While the last is stopped, the query cannot end.
        workers[3].signal("STOP");
        scope(|scope| {
            let answer = scope.spawn(|| csv(&server, JOINED));
            wait_until(|| workers[victim].metric("queries_running") == 1);
            workers[victim].signal(signal);
            workers[3].signal("CONT");
            assert_eq!(answer.join().unwrap(), expected);
        });
        assert_eq!(server.metric("workers"), left);
        assert!(csv(&server, &format!("EXPLAIN ANALYZE {TOTAL}")).contains(&format!("tasks={left}")));
    }
    workers[1].signal("CONT");
    wait_until(|| server.metric("workers") == 3);
    workers[1..].iter().for_each(|worker| worker.signal("KILL"));
    assert_eq!(csv(&server, TOTAL), "ns\n7800\n");

    server.signal("TERM");
    server.wait();
    let log = server.log();
    assert!(log.contains("a worker failed") && log.contains(&format!("{} is left out", workers[0].address())), "{log}");
}

#[test]
fn a_result_that_loses_a_worker_halfway_cannot_be_taken_for_a_whole_one() {
    let place = stored();
    let workers = [(); 2].map(|()| place.work(&[]));
    let server = serve_with(&place, &workers.each_ref(), 2, &[]);
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let sql = "SELECT a.id + b.id + c.id FROM kernels a, kernels b, kernels c";
    let mut reply =
        agent.post(format!("{}/query?format=arrow", server.url)).send(sql).unwrap().into_body().into_reader();
    reply.read_exact(&mut [0; 1000]).unwrap();
    workers[0].signal("KILL");
    assert!(std::io::copy(&mut reply, &mut std::io::sink()).is_err());
    assert_eq!(csv(&server, TOTAL), "ns\n7800\n");
}

#[test]
fn workers_keep_their_own_limits_and_stop_with_their_query() {
    let place = stored();
    let workers = [(); 2].map(|()| place.work(&["--query-timeout", "1"]));
    let server = serve_with(&place, &workers.each_ref(), 2, &[]);
    server.post("/query", ENDLESS).check_error(504, "timeout", "over 1 seconds");

    let workers = [(); 2].map(|()| place.work(&["--query-memory-mib", "16"]));
    let server = serve_with(&place, &workers.each_ref(), 2, &[]);
    server.post("/query", "SELECT 1 / (dur_ns - 3) FROM kernels ORDER BY 1").check_error(400, "bad_sql", "zero");
    let hoard = "SELECT median(a.id + b.id + c.id) FROM kernels a, kernels b, kernels c";
    server.post("/query", hoard).check_error(422, "out_of_memory", "memory");

    let workers = [(); 2].map(|()| place.work(&["--max-queries", "1"]));
    let mut server = serve_with(&place, &workers.each_ref(), 2, &[]);
    let mut client = std::net::TcpStream::connect(server.address()).unwrap();
    let request =
        format!("POST /query HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{ENDLESS}", ENDLESS.len());
    std::io::Write::write_all(&mut client, request.as_bytes()).unwrap();
    wait_until(|| workers.iter().all(|worker| worker.metric("queries_running") == 1));
    assert_eq!(csv(&server, TOTAL), "ns\n7800\n");
    drop(client);
    wait_until(|| workers.iter().all(|worker| worker.metric("queries_running") == 0 && worker.is_idle()));

    server.signal("TERM");
    server.wait();
    assert!(server.log().contains("a worker failed: too many queries run"));
}

#[test]
fn workers_take_only_their_token_also_from_one_another_and_over_tls() {
    let place = stored();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| place.local().join(name).display().to_string());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(&cert, made.cert.pem()).and(fs::write(&key, made.signing_key.serialize_pem())).unwrap();
    let access = ["--ca-cert", &cert, "--worker-token", TOKEN];
    let workers = [(); 2].map(|()| place.work(&[&access[..], &["--tls-cert", &cert, "--tls-key", &key]].concat()));

    let server = serve_with(&place, &workers.each_ref(), 2, &access);
    let plan = csv(&server, "EXPLAIN ANALYZE SELECT id, sum(dur_ns) FROM kernels GROUP BY 1");
    assert!(plan.contains("NetworkShuffleExec"), "{plan}");

    let wrong_token = ["--ca-cert", &cert, "--worker-token", "not-the-token-for-workers"];
    for (options, words) in [(&wrong_token[..], "valid token"), (&access[2..], "certificate")] {
        let mut server = serve_with(&place, &workers.each_ref(), 0, options);
        assert_eq!(csv(&server, TOTAL), "ns\n7800\n");
        server.signal("TERM");
        server.wait();
        let log = server.log();
        assert!(log.contains(words) && !log.contains(TOKEN), "{log}");
    }
    assert!(
        run(&mut place.command(&["worker", "--listen", "0.0.0.0:0"])).unwrap_err().contains("PLANEDB_WORKER_TOKEN")
    );
    assert!(
        run(&mut place.command(&["serve", "--listen", "127.0.0.1:0", "--workers", "a b"]))
            .unwrap_err()
            .contains("HOST:PORT")
    );
}
