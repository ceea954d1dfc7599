//! Running a program with no environment, and with limited files, network, time, memory and output.

mod confine;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

pub use confine::serve;
use confine::{Confinement, Task, Work};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::error::{Failure, Fault};
use crate::limits;
use crate::run::Run;
use crate::stage::Stage;

/// How often a running program is asked whether anyone still waits for it.
const GLANCE: Duration = Duration::from_millis(100);
const COMPLAINT_BYTES: u64 = 64 * 1024;
/// What a program that fetches takes from the environment.
const NETWORK_SETTINGS: [&str; 5] = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_DIR", "SSL_CERT_FILE"];

pub(crate) struct Program {
    name: &'static str,
    work: Work,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    online: bool,
    complains_aloud: bool,
}

fn find(name: &str) -> Result<PathBuf, Failure> {
    let found = which::which(name).ok().and_then(|path| path.canonicalize().ok());
    found.ok_or_else(|| Failure(Fault::Program, format!("the program {name} is needed, and is not on PATH")))
}

impl Program {
    fn new(name: &'static str, work: Work) -> Self {
        Self { name, work, arguments: Vec::new(), environment: Vec::new(), online: false, complains_aloud: false }
    }

    pub(crate) fn sops() -> Result<Self, Failure> {
        Ok(Self::new("sops", Work::Sops(find("sops")?)))
    }

    pub(crate) fn helm() -> Result<Self, Failure> {
        Ok(Self::new("helm", Work::Helm(find("helm")?)))
    }

    pub(crate) fn kustomize(with_helm: bool) -> Result<Self, Failure> {
        Ok(Self::new("kustomize", Work::Kustomize(find("kustomize")?, with_helm.then(|| find("helm")).transpose()?)))
    }

    pub(crate) fn jsonnet() -> Self {
        Self::new("Jsonnet", Work::Jsonnet)
    }

    pub(crate) fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    /// Adds `--name=value`, in which no value can pass for an option.
    pub(crate) fn option(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.args([OsString::from_iter([format!("--{name}=").as_ref(), value.as_ref()])])
    }

    pub(crate) fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Lets it use the network.
    pub(crate) fn online(&mut self) -> &mut Self {
        let is_setting = |name: &OsString| NETWORK_SETTINGS.iter().any(|setting| name.eq_ignore_ascii_case(setting));
        self.environment.extend(std::env::vars_os().filter(|(name, _)| is_setting(name)));
        self.online = true;
        self
    }

    /// Takes what it prints for part of its complaint.
    pub(crate) fn complain_aloud(&mut self) -> &mut Self {
        self.complains_aloud = true;
        self
    }

    /// Runs it to its end, and returns what it printed.
    pub(crate) fn output(&self, run: &Run, stage: &Stage) -> Result<Vec<u8>, Failure> {
        let mut output = tempfile::tempfile_in(stage.root())?;
        let running = self.start(run, stage, Stdio::null(), output.try_clone()?.into())?;
        let ended = running.wait(run, stage);
        if output.metadata()?.len() >= limits::OUTPUT_BYTES as u64 {
            return Err(format!("{} printed more than {}", self.name, limits::mib(limits::OUTPUT_BYTES)).into());
        }
        let mut bytes = Vec::new();
        ended?;
        output.rewind().and_then(|()| output.read_to_end(&mut bytes))?;
        Ok(bytes)
    }

    /// Starts it with pipes to talk over. They close when its time is up.
    pub(crate) fn converse(&self, run: &Run, stage: &Stage) -> Result<(Running, ChildStdin, ChildStdout), Failure> {
        let mut running = self.start(run, stage, Stdio::piped(), Stdio::piped())?;
        let pipes = running.child.stdin.take().zip(running.child.stdout.take());
        pipes.map(|(input, output)| (running, input, output)).ok_or_else(|| Failure::passing("there are no pipes"))
    }

    fn start(&self, run: &Run, stage: &Stage, input: Stdio, output: Stdio) -> Result<Running, Failure> {
        let workshop = run.job.workshop;
        let confinement = Confinement { root: stage.root().to_owned(), memory: workshop.memory, online: self.online };
        let task = serde_json::to_string(&Task::Start(confinement, self.work.clone())).map_err(std::io::Error::from)?;
        let (home, complaints) = (stage.root().join("home"), tempfile::tempfile_in(stage.root())?);
        std::fs::create_dir_all(&home)?;
        let mut command = Command::new(&workshop.helper);
        command.args(&self.arguments).current_dir(stage.root()).process_group(0);
        command.env_clear().env(confine::TASK, task).envs(self.environment.iter().cloned());
        // An empty folder as PATH keeps kustomize from git, and Helm from credential helpers.
        command.envs(["HOME", "TMPDIR", "PATH"].map(|name| (name, &home))).env("TZ", "UTC");
        command.env("GOMAXPROCS", "2").env("GOMEMLIMIT", (workshop.memory / 4 * 3).to_string());
        let output = if self.complains_aloud { complaints.try_clone()?.into() } else { output };
        let child = command.stdin(input).stdout(output).stderr(complaints.try_clone()?).spawn();
        let child = child.map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidInput | std::io::ErrorKind::ArgumentListTooLong => {
                Failure::from(error.to_string())
            }
            _ => Failure::passing(error.to_string()),
        });
        let child = child.map_err(|error| error.about(format!("cannot start {}", self.name)))?;
        Ok(Running::new(self, child, complaints, workshop.timeout))
    }
}

/// A program and all that it starts. They are killed when their time is up, or this is dropped.
pub(crate) struct Running {
    name: &'static str,
    child: Child,
    complaints: File,
    whole_complaint: bool,
    deadline: Instant,
    /// Dropping the sender calls the watchdog off.
    watchdog: Option<(mpsc::Sender<()>, std::thread::JoinHandle<()>)>,
}

impl Running {
    fn new(program: &Program, child: Child, complaints: File, timeout: Duration) -> Self {
        let (group, deadline, (sender, called_off)) =
            (Pid::from_child(&child), Instant::now() + timeout, mpsc::channel());
        let watchdog = std::thread::spawn(move || {
            let _ = called_off.recv_timeout(timeout);
            let _ = kill_process_group(group, Signal::KILL);
        });
        Self {
            name: program.name,
            child,
            complaints,
            whole_complaint: program.complains_aloud,
            deadline,
            watchdog: Some((sender, watchdog)),
        }
    }

    /// The child is reaped only after its group was killed, so that its id cannot have passed to another.
    fn end(&mut self) -> std::io::Result<ExitStatus> {
        if let Some((sender, watchdog)) = self.watchdog.take() {
            drop(sender);
            let _ = watchdog.join();
        }
        self.child.wait()
    }

    /// Waits for its end, and says why that was no success.
    pub(crate) fn wait(mut self, run: &Run, stage: &Stage) -> Result<(), Failure> {
        let (id, (sender, exited)) = (Pid::from_child(&self.child), mpsc::channel::<()>());
        std::thread::spawn(move || {
            (waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT), sender).0.is_ok()
        });
        while exited.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) && !run.job.outside.is_abandoned() {}
        let status = self.end()?;
        if status.success() {
            return Ok(());
        }
        let mut said = Vec::new();
        self.complaints.rewind().and_then(|()| (&self.complaints).take(COMPLAINT_BYTES).read_to_end(&mut said))?;
        let (said, name, workshop) = (String::from_utf8_lossy(&said), self.name, run.job.workshop);
        let is_starved =
            ["out of memory", "cannot allocate memory", "memory allocation of", "pthread_create failed", "mmap failed"];
        Err(if Instant::now() >= self.deadline {
            format!(
                "{name} did not finish within {}s; look for an endless loop, or raise --render-timeout",
                workshop.timeout.as_secs()
            )
            .into()
        } else if is_starved.iter().any(|words| said.contains(words)) {
            let limit = limits::mib(workshop.memory as usize);
            format!("{name} needs more than {limit} of memory; look for an endless loop, or raise --render-memory")
                .into()
        } else if said.contains("no space left on device") || status.code().is_none() && said.is_empty() {
            Failure::passing(format!("{name} was cut short ({status}); check the operator's memory and disk"))
        } else {
            // Warnings come first. Values are masked before white space is folded, which could split them.
            let error = said
                .find("Error: ")
                .filter(|_| !self.whole_complaint)
                .map_or(&*said, |at| &said[at + "Error: ".len()..]);
            let mask = run.mask.borrow().with(&run.job.outside.looked_up());
            let masked = mask.hide(&stage.translate(error)).replace("Use --debug flag to render out invalid YAML", "");
            masked.split_whitespace().collect::<Vec<_>>().join(" ").into()
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
