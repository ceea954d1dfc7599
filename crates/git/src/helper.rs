//! The helper process: one request as JSON on its input, one answer as JSON on its output.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use crate::refs::Refs;
use crate::{GitError, Remote, transfer};

const LIST_DEADLINE: Duration = Duration::from_secs(30);
const FETCH_DEADLINE: Duration = Duration::from_mins(10);

/// How to start a process that calls [`serve`].
#[derive(Clone, Debug)]
pub struct Helper {
    /// The program.
    pub program: PathBuf,
    /// Its one argument.
    pub argument: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    List,
    /// Fetch the tip of the ref with this full name.
    FetchRef(String),
    FetchCommit(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) remote: Remote,
    pub(crate) clone: PathBuf,
    pub(crate) task: Task,
}

impl Helper {
    /// Carries out `request`, and returns the refs that the server advertised for it.
    pub(crate) async fn run(&self, request: &Request) -> Result<Refs, GitError> {
        let deadline = if let Task::List = request.task { LIST_DEADLINE } else { FETCH_DEADLINE };
        let url = request.remote.url();
        let exchange = async {
            let mut child = tokio::process::Command::new(&self.program)
                .arg(&self.argument)
                // Keeps a user's Git configuration out.
                .env("HOME", &request.clone)
                .env_remove("XDG_CONFIG_HOME")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .kill_on_drop(true)
                .spawn()?;
            if let Some(mut input) = child.stdin.take() {
                input.write_all(&serde_json::to_vec(request)?).await?;
            }
            child.wait_with_output().await
        };
        let late = |_| GitError::Unreachable(format!("{url} did not finish within {}s", deadline.as_secs()));
        let output = tokio::time::timeout(deadline, exchange).await.map_err(late)??;
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            Err(GitError::Unreachable(format!("the transfer from {url} ended with {}", output.status)))
        })
    }
}

/// The helper's `main`. Call it before any thread is started.
pub fn serve() -> std::io::Result<()> {
    let request: Request = serde_json::from_reader(std::io::stdin().lock())?;
    Ok(serde_json::to_writer(std::io::stdout().lock(), &transfer::run(&request))?)
}
