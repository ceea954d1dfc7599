//! Running the built `mooring` as a person would.

use std::process::Command;

use serde_json::Value;

use crate::tools;

/// What a command came to.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code.
    pub code: i32,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

impl Ran {
    /// Runs `command`, without a terminal.
    pub fn of(command: &mut Command) -> Self {
        let output = tools::run(command, b"");
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    /// All that it printed, which has to come with this exit code.
    #[track_caller]
    pub fn exits(&self, code: i32) -> String {
        let printed = format!("{}{}", self.out, self.err);
        assert_eq!(self.code, code, "{printed}");
        printed
    }

    /// Its output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }
}
