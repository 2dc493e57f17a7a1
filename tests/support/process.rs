//! Runs the real binary.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

/// Only a hang takes this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The binary, with none of this process's settings.
pub(crate) fn planedb(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_planedb"));
    command.args(args).env_clear().stdin(Stdio::null());
    command
}

/// Standard output if the command succeeds, else standard error.
pub(crate) fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// `planedb serve` on a free loopback port. Dropping it sends SIGKILL.
pub(crate) struct Server {
    child: Child,
    log: Option<JoinHandle<String>>,
    pub url: String,
}

pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub(crate) fn check_error(&self, status: u16, code: &str, words: &str) {
        let error = &self.json()["error"];
        assert_eq!((self.status, error["code"].as_str().unwrap()), (status, code), "{error}");
        assert!(error["message"].as_str().unwrap().contains(words), "{error} lacks {words:?}");
    }
}

impl Server {
    pub(crate) fn start(data: &Path) -> Self {
        Self::start_with(data, &[])
    }

    pub(crate) fn start_with(data: &Path, options: &[&str]) -> Self {
        Self::spawn(planedb(&["serve", "--listen", "127.0.0.1:0", "--data"]).arg(data).args(options))
    }

    pub(crate) fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let url = log.find_map(|line| {
            let (before, after) = line.split_once("://127.0.0.1:")?;
            let port = after.split(|character: char| !character.is_ascii_digit()).next()?;
            Some(format!("{}://127.0.0.1:{port}", before.rsplit([' ', '"']).next()?))
        });
        let log = Some(std::thread::spawn(move || log.map(|line| line + "\n").collect()));
        Self { child, log, url: url.expect("the server starts") }
    }

    pub(crate) fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.pid())])).unwrap();
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    /// All that it wrote after its address. It must have ended.
    pub(crate) fn log(&mut self) -> String {
        self.log.take().unwrap().join().unwrap()
    }

    pub(crate) fn metric(&self, name: &str) -> i64 {
        self.find_metric(name).unwrap()
    }

    pub(crate) fn find_metric(&self, name: &str) -> Option<i64> {
        let value = |line: &str| line.strip_prefix(&format!("planedb_{name} "))?.parse().ok();
        self.get("/metrics").text().lines().find_map(value)
    }

    pub(crate) fn peak_mebibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    }

    /// Whether none of its threads is running.
    pub(crate) fn is_idle(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        threads
            .flat_map(|thread| std::fs::read_to_string(thread.path().join("stat")))
            .all(|stat| !stat.contains(") R "))
    }

    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply, ureq::Error> {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = config.timeout_global(Some(PATIENCE)).build().into();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let reply = if method == "POST" { agent.run(request.body(body)?) } else { agent.run(request.body(())?) };
        let (head, mut body) = reply?.into_parts();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: body.with_config().read_to_vec()? })
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], b"").unwrap()
    }

    /// With the content type that curl gives `--data-binary`.
    pub(crate) fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.send("POST", path, &[("content-type", "application/x-www-form-urlencoded")], body.as_ref()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
