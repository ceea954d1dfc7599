//! What the API server has recorded of the operator's requests.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::SystemTime;

use serde_json::Value;

use crate::ControlPlane;

/// One line of the audit log.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Such as `get` or `patch`.
    pub verb: String,
    /// The path and the query.
    pub uri: String,
    /// The user that it was made as, if that is not the operator's own.
    pub impersonated: Option<String>,
    /// The status of the answer.
    pub code: u64,
    /// When it was received.
    pub received: SystemTime,
    /// When it was answered.
    pub time: SystemTime,
}

impl Request {
    /// Whether it asks to change an object, other than a GitSource's status or an Event.
    pub fn is_write(&self) -> bool {
        let reports = self.uri.contains("/gitsources/") && self.uri.contains("/status") || self.uri.contains("/events");
        self.changes_something() && !reports
    }

    /// Whether it asks to store anything at all.
    pub fn changes_something(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun=All")
    }
}

/// Reads the audit log as it grows.
pub struct Audit {
    log: BufReader<File>,
    /// A line that is still being written.
    line: String,
}

impl Audit {
    /// The requests since the last call, in order.
    pub fn take(&mut self) -> Vec<Request> {
        let mut requests = Vec::new();
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            requests.extend(parse(&std::mem::take(&mut self.line)));
        }
        requests
    }
}

fn parse(line: &str) -> Option<Request> {
    let entry: Value = serde_json::from_str(line).ok()?;
    // Every operator renews a Lease, whatever it is doing.
    if entry["objectRef"]["resource"] == "leases" && entry["objectRef"]["name"] == "mooring-standalone" {
        return None;
    }
    // A watch is logged when it starts, and again when it ends.
    (entry["verb"] != "watch" || entry["stage"] == "ResponseStarted").then_some(Request {
        verb: entry["verb"].as_str()?.to_owned(),
        uri: entry["requestURI"].as_str()?.to_owned(),
        code: entry["responseStatus"]["code"].as_u64().unwrap_or(0),
        impersonated: entry["impersonatedUser"]["username"].as_str().map(Into::into),
        received: entry["requestReceivedTimestamp"].as_str()?.parse::<jiff::Timestamp>().ok()?.into(),
        time: entry["stageTimestamp"].as_str()?.parse::<jiff::Timestamp>().ok()?.into(),
    })
}

impl ControlPlane {
    fn audit_from(&self, start: SeekFrom) -> Audit {
        let mut log = File::open(self.sandbox.path("audit.log")).unwrap();
        log.seek(start).unwrap();
        Audit { log: BufReader::new(log), line: String::new() }
    }

    /// The operator's requests from now on.
    pub fn audit(&self) -> Audit {
        self.audit_from(SeekFrom::End(0))
    }

    /// Every request that the operator has made, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.audit_from(SeekFrom::Start(0)).take()
    }
}
