//! Runs the real binary.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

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
        let mut command = planedb(&["serve", "--listen", "127.0.0.1:0", "--data"]);
        let mut child = command.arg(data).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let url = log.find_map(|line| Some(line[line.find("http://")?..].to_owned())).expect("the server starts");
        std::thread::spawn(move || log.for_each(drop));
        Self { child, url }
    }

    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply, ureq::Error> {
        let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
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
