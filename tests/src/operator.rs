//! The built operator, as a process.

use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};

use crate::{Sandbox, eventually, free_port, tools};

/// An operator that can be stopped and started again.
pub struct Operator {
    sandbox: Arc<Sandbox>,
    /// Where it serves its metrics and probes.
    pub address: String,
    arguments: Vec<String>,
    process: Mutex<Option<Child>>,
}

/// The body at a loopback URL, unless the answer is an error.
pub fn http_get(url: &str) -> Result<String, String> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    agent
        .get(url)
        .call()
        .and_then(|mut response| response.body_mut().read_to_string())
        .map_err(|error| error.to_string())
}

impl Operator {
    pub(crate) fn new(sandbox: Arc<Sandbox>, arguments: &str) -> Self {
        let arguments = arguments.split_whitespace().map(Into::into).collect();
        Self { sandbox, address: format!("127.0.0.1:{}", free_port()), arguments, process: Mutex::default() }
    }

    /// Starts it, and waits until it is ready.
    pub fn start(&self) {
        let mut command = tools::mooring();
        command.args(["operator", "--listen", &self.address, "--cache-dir", "cache"]).args(&self.arguments);
        command.env("KUBECONFIG", self.sandbox.path("operator.kubeconfig"));
        *self.process.lock().unwrap() = Some(self.sandbox.spawn("operator", &mut command));
        eventually("the operator", || http_get(&format!("http://{}/readyz", self.address)).map_err(|_| self.log()));
    }

    /// Sends it a signal, such as `TERM` or `KILL`, and waits for its end.
    pub fn stop(&self, signal: &str) -> ExitStatus {
        let mut process = self.process.lock().unwrap().take().expect("the operator is not running");
        tools::output(Command::new("sh").args(["-c", &format!("kill -s {signal} {}", process.id())]), "");
        process.wait().unwrap()
    }

    /// Removes its clones, as the loss of its disk would.
    pub fn wipe_cache(&self) {
        std::fs::remove_dir_all(self.sandbox.path("cache")).unwrap();
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        self.sandbox.log("operator")
    }

    /// All its metrics.
    pub fn metrics(&self) -> String {
        http_get(&format!("http://{}/metrics", self.address)).unwrap()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if let Ok(Some(process)) = self.process.get_mut() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
