//! Finding programs.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

/// The `mooring` binary that this process runs instead of the built one, if it records a release.
pub(crate) static RELEASED_BINARY: OnceLock<PathBuf> = OnceLock::new();

/// The project's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo's folder for the profile that this program was built with.
pub fn profile_dir() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    program.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().to_owned()
}

/// Where `cargo xtask` installs programs.
pub fn prefix() -> PathBuf {
    profile_dir().with_file_name("tools")
}

/// `PATH`, with the installed programs first.
pub fn path() -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths([prefix().join("bin")].into_iter().chain(std::env::split_paths(&inherited))).unwrap()
}

/// Where a program is, if anywhere.
pub fn find(program: &str) -> Option<PathBuf> {
    which::which_in(program, Some(path()), root()).ok()
}

/// A command for a program that must be there.
pub fn command(program: &str) -> Command {
    Command::new(find(program).unwrap_or_else(|| panic!("{program} is missing; `cargo xtask test` installs it")))
}

/// A command for the built `mooring`.
pub fn mooring() -> Command {
    let program = RELEASED_BINARY.get().cloned().unwrap_or_else(|| profile_dir().join("mooring"));
    assert!(program.exists(), "{} is missing; `cargo xtask test` builds it", program.display());
    let mut command = Command::new(program);
    command.env("PATH", path()).env("NO_PROXY", "*");
    command
}

/// Runs a command with `input`, whatever its exit status.
pub fn run(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command, input: &str) -> String {
    let Output { status, stdout, stderr } = run(command, input.as_bytes());
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{command:?} ended with {status}:\n{stdout}{stderr}");
    stdout
}
