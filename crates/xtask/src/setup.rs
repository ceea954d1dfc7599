//! Providing the programs that a task runs.

use anyhow::{Context, ensure};
use mooring_tests::tools;

pub(crate) const CONTROL_PLANE: [&str; 6] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "git", "openssl"];

/// Installs `environment.yml` under `target/`, unless all of `programs` can be found.
pub(crate) fn provide(programs: &[&str]) -> anyhow::Result<()> {
    let missing =
        || programs.iter().copied().filter(|program| tools::find(program).is_none()).collect::<Vec<_>>().join(", ");
    if missing().is_empty() {
        return Ok(());
    }
    let installer = ["micromamba", "mamba", "conda"].into_iter().find(|installer| tools::find(installer).is_some());
    let installer = installer
        .with_context(|| format!("install micromamba, mamba or conda, or put these on PATH: {}", missing()))?;
    let prefix = tools::prefix();
    eprintln!("Installing {} into {} with {installer}", missing(), prefix.display());
    if prefix.exists() {
        std::fs::remove_dir_all(&prefix)?;
    }
    let mut command = tools::command(installer);
    command
        .args(["env", "create", "--quiet", "--prefix"])
        .arg(&prefix)
        .arg("--file")
        .arg(tools::root().join("environment.yml"));
    let status = command.env("CONDA_ALWAYS_YES", "true").env("MAMBA_ALWAYS_YES", "true").status()?;
    ensure!(status.success(), "{installer} ended with {status}");
    ensure!(missing().is_empty(), "{installer} did not provide {}", missing());
    Ok(())
}
