//! Running the built `mooring` as a person would.

use std::process::Command;

use serde_json::Value;

use crate::{Source, tools};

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

impl Source<'_> {
    /// `mooring` in the working tree and the GitSource's namespace. `@` stands for the source's name.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = tools::mooring();
        command.env("KUBECONFIG", self.world.plane.kubeconfig()).current_dir(self.repository.folder());
        command.args(["-n", &self.home]).args(arguments.replace('@', &self.name).split_whitespace());
        command
    }

    /// The kubeconfig of a new account that may do no more than this in the source's namespace.
    pub fn kubeconfig_for(&self, account: &str, verbs: &str, resources: &str) -> std::path::PathBuf {
        self.kubectl(&format!("create role {account} --verb={verbs} --resource={resources}"));
        self.kubectl(&format!(
            "create rolebinding {account} --role={account} --serviceaccount={}:{account}",
            self.name
        ));
        self.kubeconfig_of(account)
    }

    /// The kubeconfig of a new account with Kubernetes' role `view` in the source's namespace, and what the chart gives
    /// viewers: reading GitSources and the operator's Leases.
    pub fn viewer_kubeconfig(&self) -> std::path::PathBuf {
        let Self { name, home, world, .. } = self;
        let account = format!("--serviceaccount={name}:viewer");
        self.kubectl(&format!("create rolebinding viewer --clusterrole=view {account}"));
        world.plane.kubectl(&format!(
            "-n {home} create role {name}-viewer --verb=get,list,watch --resource=gitsources,leases"
        ));
        world.plane.kubectl(&format!("-n {home} create rolebinding {name}-viewer --role={name}-viewer {account}"));
        self.kubeconfig_of("viewer")
    }

    fn kubeconfig_of(&self, account: &str) -> std::path::PathBuf {
        let plane = &self.world.plane;
        self.kubectl(&format!("create serviceaccount {account}"));
        let mut config: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"]["token"] = self.kubectl(&format!("create token {account}")).trim().into();
        plane.sandbox.write(&format!("{}-{account}.kubeconfig", self.name), config.to_string())
    }

    /// Runs [`Self::command`] as the administrator.
    pub fn mooring(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }
}
