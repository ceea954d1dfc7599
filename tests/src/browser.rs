//! A headless Firefox, driven by WebDriver, and the page that it is pointed at.

use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::{Sandbox, eventually, free_port, tools, until};

/// The key under which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// A running `mooring ui`.
pub struct Page {
    /// The address that it has printed.
    pub url: String,
    process: Child,
    _sandbox: Sandbox,
}

impl Page {
    /// Runs `command`, until this is dropped.
    pub fn start(command: &mut Command) -> Self {
        let sandbox = Sandbox::default();
        let process = sandbox.spawn("page", command.env("TMPDIR", sandbox.path("")));
        let log =
            until("the page's address", || sandbox.log("page"), |log| log.starts_with("http://") && log.contains('\n'));
        Self { url: log.lines().next().unwrap().to_owned(), process, _sandbox: sandbox }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// One window.
pub struct Browser {
    agent: ureq::Agent,
    session: String,
    driver: Child,
    _sandbox: Sandbox,
}

impl Browser {
    /// Starts one that can reach nothing but loopback.
    pub fn start() -> Self {
        let (sandbox, port) = (Sandbox::default(), free_port());
        let mut command = tools::command("geckodriver");
        command.args([
            "--port",
            &port.to_string(),
            "--websocket-port",
            &free_port().to_string(),
            "--profile-root",
            ".",
        ]);
        command.env("HOME", sandbox.path("")).env("TMPDIR", sandbox.path("")).env("PATH", tools::path());
        // conda-forge's build does not look for its libraries by itself, and `firefox` there is only a script.
        let own = Some(tools::prefix().join("bin/FirefoxApp/firefox")).filter(|program| program.exists());
        command.envs(own.iter().map(|_| ("LD_LIBRARY_PATH", tools::prefix().join("lib"))));
        let driver = sandbox.spawn(
            "geckodriver",
            command.args(own.iter().flat_map(|program| ["--binary".as_ref(), program.as_os_str()])),
        );
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut browser = Self { agent, session: format!("http://127.0.0.1:{port}"), driver, _sandbox: sandbox };
        eventually("geckodriver", || browser.send("/status", None));
        let nowhere = format!("127.0.0.1:{}", free_port());
        let preferences = json!({ "network.dns.disabled": true});
        let capabilities = json!({
            "proxy": {"proxyType": "manual", "httpProxy": nowhere, "sslProxy": nowhere},
            "moz:firefoxOptions": {"args": ["--headless", "--width=1280", "--height=900"], "prefs": preferences},
        });
        let session = browser.post("/session", json!({"capabilities": {"alwaysMatch": capabilities}}));
        browser.session += &format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn send(&self, path: &str, body: Option<Value>) -> Result<Value, String> {
        let url = format!("{}{path}", self.session);
        let response = match body {
            Some(body) => self.agent.post(url).content_type("application/json").send(body.to_string()),
            None => self.agent.get(url).call(),
        };
        let text = response
            .and_then(|mut response| response.body_mut().read_to_string())
            .map_err(|error| error.to_string())?;
        let value = serde_json::from_str::<Value>(&text).map_err(|_| text.clone())?["value"].take();
        if value.get("error").is_some() { Err(value["message"].to_string()) } else { Ok(value) }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.send(path, Some(body)).unwrap()
    }

    /// Goes to a URL.
    #[track_caller]
    pub fn open(&self, url: &str) -> &Self {
        self.post("/url", json!({"url": url}));
        self
    }

    /// What the body of a function returns in the page.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// The text of each element that a CSS selector finds, with its white space folded.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map(it => (it.innerText ?? it.textContent).replace(/\\s+/g, ' ').trim())";
        let texts = self.send("/execute/sync", Some(json!({"script": script, "args": [selector]})));
        texts.ok().and_then(|texts| serde_json::from_value(texts).ok()).unwrap_or_default()
    }

    /// Waits for an element with these words in it, and returns all of its text.
    #[track_caller]
    pub fn shows(&self, selector: &str, words: &str) -> String {
        let find = || self.texts(selector).into_iter().find(|text| text.contains(words));
        eventually(&format!("{words} in {selector}"), || find().ok_or_else(|| self.texts("body").concat()))
    }

    /// Clicks the first link or button with these words in it, beneath what a CSS selector finds, as a mouse would.
    #[track_caller]
    pub fn click(&self, selector: &str, words: &str) -> &Self {
        let script = "return [...document.querySelectorAll(`${arguments[0]} :is(a, button:enabled)`)].find(it => it.textContent.includes(arguments[1]))";
        eventually(&format!("{words} in {selector}"), || {
            let found = self.send("/execute/sync", Some(json!({"script": script, "args": [selector, words]})))?;
            let element = found[ELEMENT].as_str().ok_or_else(|| self.texts("body").concat())?;
            self.send(&format!("/element/{element}/click"), Some(json!({})))
        });
        self
    }

    /// Presses a key for each character. `\n` is Enter, `\t` Tab and `\x1b` Escape.
    pub fn press(&self, keys: &str) -> &Self {
        let keys = keys.replace('\n', "\u{e007}").replace('\t', "\u{e004}").replace('\x1b', "\u{e00c}");
        let actions = Vec::from_iter(
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|type_| json!({"type": type_, "value": key}))),
        );
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}));
        self
    }
}

impl Drop for Browser {
    /// The sandbox ends the browser.
    fn drop(&mut self) {
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
