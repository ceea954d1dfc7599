//! A folder and a process group that are both cleaned up however their owner ends.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// When it is dropped, or this process dies, everything started in it is killed and its folder removed.
pub struct Sandbox {
    folder: PathBuf,
    /// Founds the process group, and keeps its id from being reused.
    leader: Child,
    /// Waits for its input to close, which it also does if this process is killed.
    sweeper: Child,
}

impl Default for Sandbox {
    fn default() -> Self {
        let folder = tempfile::TempDir::with_prefix("mooring-").unwrap().keep();
        let detached = |command: &mut Command| {
            command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap()
        };
        let leader = detached(Command::new("sleep").arg(i32::MAX.to_string()).stdin(Stdio::null()));
        let sweep = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;
        let sweeper = detached(
            Command::new("sh").args(["-c", sweep, "sh", &leader.id().to_string()]).arg(&folder).stdin(Stdio::piped()),
        );
        Self { folder, leader, sweeper }
    }
}

impl Sandbox {
    /// A path in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a file in the folder, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Starts a program, by default in the folder, with its output added to `<name>.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Child {
        let log = File::options().create(true).append(true).open(self.path(format!("{name}.log"))).unwrap();
        let folder = command.get_current_dir().unwrap_or(&self.folder).to_owned();
        let command = command.current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        command.process_group(self.leader.id() as i32).spawn().unwrap()
    }

    /// What a program has printed so far.
    pub fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(format!("{name}.log"))).unwrap_or_default()).into_owned()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = (self.sweeper.wait(), self.leader.wait());
    }
}

/// A loopback port that is free, and below those that the system hands out by itself.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(15_000..32_000))
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}
