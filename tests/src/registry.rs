//! A real OCI registry on loopback.

use std::io::Read;
use std::process::Child;
use std::sync::{Arc, Mutex};

use tiny_http::{Header, Request, Response, Server};

use crate::git::{basic, server_on_new_port};
use crate::{Sandbox, eventually, free_port, http_get, tools};

const TOKEN: &str = "a-registry-token";

/// `crane registry serve`, which has no logins, and a gate before it that has. The gate only reads.
pub struct Registry {
    address: String,
    gate: Arc<Server>,
    state: Arc<Mutex<State>>,
    process: Child,
    _sandbox: Sandbox,
}

#[derive(Default)]
struct State {
    requests: Vec<String>,
    login: Option<String>,
    /// The login is traded for a token, and blobs are fetched from this origin.
    tokens_and_blobs_at: Option<String>,
    down: bool,
    corrupt: bool,
}

impl Default for Registry {
    fn default() -> Self {
        let (sandbox, address) = (Sandbox::default(), format!("127.0.0.1:{}", free_port()));
        let process =
            sandbox.spawn("crane", tools::command("crane").args(["registry", "serve", "--address", &address]));
        eventually("the registry", || http_get(&format!("http://{address}/v2/")));
        let (gate, state) = (Arc::new(server_on_new_port()), Arc::<Mutex<State>>::default());
        let own = (gate.clone(), address.clone(), state.clone());
        std::thread::spawn(move || {
            for request in own.0.incoming_requests() {
                let response = answer(&request, &own.0.server_addr().to_string(), &own.1, &mut own.2.lock().unwrap());
                let _ = request.respond(response);
            }
        });
        Self { address, gate, state, process, _sandbox: sandbox }
    }
}

fn answer(request: &Request, gate: &str, upstream: &str, state: &mut State) -> Response<std::io::Cursor<Vec<u8>>> {
    let reply = |code: u16, header: &str, body: &str| {
        Response::from_data(body).with_status_code(code).with_header(header.parse::<Header>().unwrap())
    };
    let has = |value: &str| request.headers().iter().any(|header| header.value == *value);
    let has_login = state.login.as_deref().is_none_or(has);
    state.requests.push(format!("{} {}", request.method(), request.url()));
    match &state.tokens_and_blobs_at {
        _ if state.down => return reply(503, "Content-Type: text/plain", "down"),
        Some(_) if request.url().starts_with("/token?") && has_login => {
            return reply(200, "Content-Type: application/json", &format!(r#"{{"token": "{TOKEN}"}}"#));
        }
        Some(_) if !has(&format!("Bearer {TOKEN}")) => {
            return reply(
                401,
                &format!(r#"WWW-Authenticate: Bearer realm="http://{gate}/token",service="charts""#),
                "",
            );
        }
        Some(origin) if request.url().contains("/blobs/") => {
            return reply(307, &format!("Location: {origin}{}", request.url()), "");
        }
        None if !has_login => return reply(401, "WWW-Authenticate: Basic realm=\"charts\"", ""),
        _ => {}
    }
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let (head, body) = agent.get(format!("http://{upstream}{}", request.url())).call().unwrap().into_parts();
    let mut bytes = Vec::new();
    body.into_reader().read_to_end(&mut bytes).unwrap();
    if state.corrupt && request.url().contains("/blobs/") {
        bytes.reverse();
    }
    let headers = head.headers.iter().map(|(name, value)| Header::from_bytes(name.as_str(), value.as_bytes()).unwrap());
    headers.fold(Response::from_data(bytes).with_status_code(head.status.as_u16()), Response::with_header)
}

impl Registry {
    /// Where anyone may push.
    pub fn open_url(&self) -> String {
        format!("oci://{}/charts", self.address)
    }

    /// The gate's host and port.
    pub fn address(&self) -> String {
        self.gate.server_addr().to_string()
    }

    /// The same as [`Self::open_url`], through the gate.
    pub fn url(&self) -> String {
        format!("oci://{}/charts", self.address())
    }

    /// From now on, the gate asks for this login. Returns [`Self::url`].
    pub fn url_with_login(&self, user: &str, password: &str) -> String {
        self.state.lock().unwrap().login = Some(basic(user, password));
        self.url()
    }

    /// From now on, the gate trades the login for a token and sends downloads on to another port, as hosted registries do.
    pub fn use_tokens(&self) {
        self.state.lock().unwrap().tokens_and_blobs_at = Some(format!("http://{}", self.address));
    }

    /// From now on, the gate answers every request with 503, or no longer.
    pub fn set_down(&self, down: bool) {
        self.state.lock().unwrap().down = down;
    }

    /// From now on, the gate gives other bytes for each blob, or no longer.
    pub fn set_corrupt(&self, corrupt: bool) {
        self.state.lock().unwrap().corrupt = corrupt;
    }

    /// The gate's requests so far, as method and URL.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.gate.unblock();
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
