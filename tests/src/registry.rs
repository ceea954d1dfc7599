//! A real OCI registry on loopback.

use std::io::Read;
use std::process::Child;
use std::sync::Arc;

use tiny_http::{Header, Response, Server};

use crate::git::basic;
use crate::{Sandbox, eventually, free_port, http_get, tools};

/// `crane registry serve`, which has no logins, and a gate before it that has.
pub struct Registry {
    address: String,
    gate: Arc<Server>,
    process: Child,
    _sandbox: Sandbox,
}

impl Default for Registry {
    fn default() -> Self {
        let (sandbox, address) = (Sandbox::default(), format!("127.0.0.1:{}", free_port()));
        let process =
            sandbox.spawn("crane", tools::command("crane").args(["registry", "serve", "--address", &address]));
        eventually("the registry", || http_get(&format!("http://{address}/v2/")));
        Self { address, gate: Arc::new(Server::http("127.0.0.1:0").unwrap()), process, _sandbox: sandbox }
    }
}

impl Registry {
    /// Where anyone may push.
    pub fn open_url(&self) -> String {
        format!("oci://{}/charts", self.address)
    }

    /// Opens the gate, and returns where this user may pull.
    pub fn url_with_login(&self, user: &str, password: &str) -> String {
        let (gate, address, login) = (self.gate.clone(), self.address.clone(), basic(user, password));
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        std::thread::spawn(move || {
            for request in gate.incoming_requests() {
                let response = if request.headers().iter().any(|header| header.value == *login) {
                    let (head, body) =
                        agent.get(format!("http://{address}{}", request.url())).call().unwrap().into_parts();
                    let mut bytes = Vec::new();
                    body.into_reader().read_to_end(&mut bytes).unwrap();
                    let headers = head
                        .headers
                        .iter()
                        .map(|(name, value)| Header::from_bytes(name.as_str(), value.as_bytes()).unwrap());
                    headers
                        .fold(Response::from_data(bytes).with_status_code(head.status.as_u16()), Response::with_header)
                } else {
                    let challenge: Header = "WWW-Authenticate: Basic realm=\"charts\"".parse().unwrap();
                    Response::from_data([]).with_status_code(401).with_header(challenge)
                };
                let _ = request.respond(response);
            }
        });
        format!("oci://{}/charts", self.gate.server_addr())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.gate.unblock();
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
