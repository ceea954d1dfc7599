//! The helper process, which gives up what a renderer must not have and then becomes that renderer.

use std::error::Error;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde::{Deserialize, Serialize};

use crate::{jsonnet, kustomize, limits};

/// The variable that holds a [`Task`]. It is not an argument, since kustomize chooses those when it calls Helm.
pub(super) const TASK: &str = "MOORING_RENDER_TASK";

const LIBRARIES: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache"];
const NETWORK_FILES: [&str; 8] = [
    "/etc/hosts",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/pki",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Start(Confinement, Work),
    /// Stand in for Helm, for a kustomize that is confined already.
    HelmForKustomize {
        helm: PathBuf,
        root: PathBuf,
        sealed: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Confinement {
    pub(super) root: PathBuf,
    pub(super) memory: u64,
    pub(super) online: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Work {
    Sops(PathBuf),
    Helm(PathBuf),
    /// With Helm, if it may call that.
    Kustomize(PathBuf, Option<PathBuf>),
    Jsonnet,
}

/// If this process was started as a render's helper, does that work and returns its exit code. Call it first in `main`.
pub fn serve() -> Option<ExitCode> {
    let task = std::env::var(TASK).ok()?;
    let result = serde_json::from_str(&task).map_err(Into::into).and_then(carry_out);
    Some(result.inspect_err(|error| eprintln!("Error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn carry_out(task: Task) -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (confinement, work) = match task {
        Task::Start(confinement, work) => (confinement, work),
        Task::HelmForKustomize { helm, root, sealed } => {
            kustomize::check_helm_call(&arguments, &root)?;
            return Err(helm_command(&helm, &arguments, sealed).exec().into());
        }
    };
    let own = std::env::current_exe()?;
    let programs = match &work {
        Work::Sops(program) | Work::Helm(program) | Work::Kustomize(program, None) => vec![program],
        Work::Kustomize(program, Some(helm)) => vec![program, helm, &own],
        Work::Jsonnet => Vec::new(),
    };
    let sealed = confinement.enter(&programs)?;
    let mut command = match work {
        Work::Jsonnet => return jsonnet::evaluate(),
        Work::Helm(helm) => helm_command(&helm, &arguments, sealed),
        Work::Sops(program) | Work::Kustomize(program, None) => command(&program, &arguments),
        Work::Kustomize(program, Some(helm)) => {
            let mut command = command(&program, &arguments);
            let task = Task::HelmForKustomize { helm, root: confinement.root, sealed };
            command.arg("--enable-helm").arg("--helm-command").arg(own).env(TASK, serde_json::to_string(&task)?);
            command
        }
    };
    Err(command.exec().into())
}

fn command(program: &Path, arguments: &[OsString]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_remove(TASK);
    command
}

fn helm_command(helm: &Path, arguments: &[OsString], sealed: bool) -> Command {
    let mut arguments = arguments.to_vec();
    // A chart's schema may refer to any file.
    if !sealed && arguments.first().is_some_and(|verb| verb == "template") {
        arguments.insert(1, "--skip-schema-validation".into());
    }
    let mut command = command(helm, &arguments);
    // A kustomization chooses these folders, and Helm would load plugins from them.
    for name in ["HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME"] {
        command.env_remove(name);
    }
    command
}

impl Confinement {
    /// Returns whether the kernel keeps the process from other files. Nothing but a chart's schema relies on that.
    fn enter(&self, programs: &[&PathBuf]) -> Result<bool, Box<dyn Error>> {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        for (resource, limit) in
            [(Resource::Data, self.memory), (Resource::Fsize, limits::OUTPUT_BYTES as u64), (Resource::Core, 0)]
        {
            let limit = Some(rustix::process::getrlimit(resource).maximum.map_or(limit, |most| most.min(limit)));
            setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }

        let mut readable: Vec<PathBuf> = LIBRARIES.map(Into::into).into();
        for program in programs {
            readable.push(program.to_path_buf());
            readable.extend(program.ancestors().nth(2).map(|prefix| prefix.join("lib")));
        }
        if self.online {
            readable.extend(NETWORK_FILES.map(Into::into));
            readable.extend(["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(std::env::var_os).map(Into::into));
        } else {
            let denied = SeccompAction::Errno(libc::ENETUNREACH as u32);
            let calls = [(libc::SYS_socket, Vec::new())].into();
            let filter = SeccompFilter::new(calls, SeccompAction::Allow, denied, std::env::consts::ARCH.try_into()?)?;
            seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
        }
        let (all, read) = (AccessFs::from_all(ABI::V3), AccessFs::from_read(ABI::V3));
        let status = Ruleset::default()
            .handle_access(all)?
            .create()?
            .add_rules(path_beneath_rules(readable, read))?
            .add_rules(path_beneath_rules([self.root.as_path(), Path::new("/dev/null")], all & !AccessFs::Execute))?
            .restrict_self()?;
        Ok(status.ruleset != RulesetStatus::NotEnforced)
    }
}
