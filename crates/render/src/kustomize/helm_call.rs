//! Checking how kustomize calls Helm. It passes on what a kustomization says, options and paths included.

use std::ffi::OsString;
use std::path::Path;

const SWITCHES: [&str; 5] = ["--include-crds", "--skip-tests", "--no-hooks", "--debug", "--devel"];
const SETTINGS: [&str; 4] = ["--namespace", "--name-template", "--api-versions", "--kube-version"];

/// Lets through only what renders a chart from files under `root`.
pub(crate) fn check_helm_call(arguments: &[OsString], root: &Path) -> Result<(), String> {
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy()).collect();
    let arguments: Vec<&str> = arguments.iter().map(AsRef::as_ref).collect();
    // Helm splits the value of -f at commas.
    let inside = |path: &str| match Path::new(path).canonicalize() {
        Ok(real) if real.starts_with(root) && !path.contains(',') => Ok(()),
        _ => Err(format!("{path} is not in the repository")),
    };
    let (name, chart, mut rest) = match &arguments[..] {
        ["version", "--short"] => return Ok(()),
        ["template", name, chart, rest @ ..] => (*name, chart, rest),
        _ => return Err("only the charts under helmCharts are fetched".to_owned()),
    };
    if name.starts_with('-') && name != "--generate-name" {
        return Err(format!("{name} is not the name of a release"));
    }
    inside(chart)?;
    loop {
        rest = match rest {
            [] => return Ok(()),
            ["-f", path, rest @ ..] => inside(path).map(|()| rest)?,
            [setting, _, rest @ ..] if SETTINGS.contains(setting) => rest,
            [switch, rest @ ..] if SWITCHES.contains(switch) => rest,
            [other, ..] => return Err(format!("Helm may not be given {other}")),
        };
    }
}
