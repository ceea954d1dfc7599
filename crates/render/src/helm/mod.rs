//! Charts, by the real Helm.

mod chart;
mod pull;

use std::path::PathBuf;

pub(crate) use chart::lay_out;
use mooring_core::manifest::Origin;
use mooring_core::object::Object;
pub(crate) use pull::{Chart, pull, unpack};
use serde_json::{Value, json};

use crate::choose::CHART;
use crate::collect::{Collector, Sink};
use crate::error::{AtLine, Diagnostic, Failure};
use crate::file;
use crate::program::Program;
use crate::run::Run;
use crate::stage::Stage;
use crate::tree::{EntryKind, Tree, from_spec, join, resolve};

const HOOK: &str = "helm.sh/hook";

/// Whether the object is only for `helm test`.
pub(crate) fn is_test(object: &Value) -> bool {
    object.annotation(HOOK).is_some_and(|events| events.split(',').all(|event| event.trim().starts_with("test")))
}

/// One call of `helm template`.
pub(crate) struct Release<'a> {
    pub(crate) name: &'a str,
    pub(crate) namespace: &'a str,
    /// The content of each values file. Later ones win.
    pub(crate) values: Vec<Vec<u8>>,
    /// Options that win over Mooring's.
    pub(crate) options: Vec<String>,
}

pub(crate) fn render(run: &Run, folder: &str, objects: &mut Collector) -> Result<(), Diagnostic> {
    let (tree, options) = (run.job.tree, run.job.options);
    let mut values = Vec::new();
    for name in &options.helm.values_files {
        let refuse = |cause| Diagnostic::at(&join(folder, CHART), 0, format!("the values file {name} {cause}"));
        let location = match resolve(tree, &from_spec(folder, name)) {
            Ok((location, EntryKind::File)) => location,
            Ok(_) => return Err(refuse("is no file".to_owned())),
            Err(error) => return Err(refuse(error.to_string())),
        };
        let bytes = run.read(tree, &location).map_err(|failure| failure.at(&location, 0))?;
        // Helm reads YAML as kubectl does, but its errors would name a copy of the file.
        let documents = file::documents(&bytes).map_err(|error| error.of(&location))?;
        if !documents.iter().all(Value::is_object) {
            return Err(Diagnostic::at(&location, 0, "values must be a map of fields"));
        }
        values.extend(documents);
    }
    values.extend(run.job.supplies.values.iter().cloned().chain([options.helm.values.clone().into()]));
    let release = Release {
        name: options.helm.release_name.as_deref().unwrap_or("release-name"),
        namespace: &options.namespace,
        values: values.iter().map(as_values_file).collect(),
        options: vec!["--include-crds".to_owned()],
    };
    template(run, tree, folder, &release, &mut |origin, found| objects.take(origin, found))
}

pub(crate) fn as_values_file(values: &Value) -> Vec<u8> {
    mooring_core::text::escape_json(&values.to_string()).into_bytes()
}

/// Renders the chart in `folder`.
pub(crate) fn template(
    run: &Run,
    tree: &dyn Tree,
    folder: &str,
    release: &Release,
    sink: &mut Sink,
) -> Result<(), Diagnostic> {
    let at_chart = |failure: Failure| failure.at(&join(folder, CHART), 0);
    let (stage, place) = (Stage::new(run).map_err(at_chart)?, join(Stage::REPOSITORY, folder));
    lay_out(run, tree, folder, &stage, &place)?;
    let output = call(run, &stage, &place, release).map_err(at_chart)?;

    // Helm heads each document with the chart's name and the template's path.
    let lines = (1..).zip(output.split(|byte| *byte == b'\n'));
    let heads: Vec<(u32, _)> =
        lines.filter_map(|(line, text)| Some((line, text.strip_prefix(b"# Source: ")?))).collect();
    let origin = |line: u32| {
        let head =
            heads[..heads.partition_point(|(at, _)| *at <= line)].last().map(|(_, head)| String::from_utf8_lossy(head));
        let template = head.as_ref().and_then(|head| head.trim().split_once('/')).map_or(CHART, |(_, path)| path);
        Origin { file: join(folder, template).into(), line: 0 }
    };
    file::read(&output, &mut |document| match document {
        Ok(document) => sink(origin(document.line), Ok(document)),
        Err(AtLine(line, message)) => sink(origin(line), Err(message)),
    });
    Ok(())
}

fn call(run: &Run, stage: &Stage, place: &str, release: &Release) -> Result<Vec<u8>, Failure> {
    let (mut helm, cluster) = (Program::helm()?, run.capabilities()?);
    helm.args(["template", "--skip-tests"]).option("namespace", release.namespace);
    for (index, values) in release.values.iter().enumerate() {
        // From the stage's root, since Helm would split a full path at any comma.
        stage.put(&format!("values/{index}.json"), values)?;
        helm.option("values", format!("values/{index}.json"));
    }
    if let Some(version) = &cluster.version {
        helm.option("kube-version", version);
    }
    helm.args(cluster.apis.iter().map(|api| format!("--api-versions={api}")));
    if run.job.outside.refusal().is_none() {
        // A chart's schema may refer to others on the web.
        helm.online();
    }
    if let Some(url) = &cluster.lookup {
        let config = json!({
            "current-context": "lookup",
            "clusters": [{"name": "lookup", "cluster": {"server": url}}],
            "contexts": [{"name": "lookup", "context": {"cluster": "lookup"}}],
        });
        helm.online().option("kubeconfig", stage.put("kubeconfig", config.to_string().as_bytes())?);
        // With its output in files, Helm does not go on to check the objects against the cluster, which fails for
        // any whose CRD is yet to come.
        helm.args(["--dry-run=server", "--disable-openapi-validation", "--output-dir=output"]);
    }
    let printed =
        helm.args(&release.options).args(["--", release.name]).args([stage.root().join(place)]).output(run, stage);
    match &cluster.lookup {
        None => printed,
        Some(url) => {
            printed.map_err(|Failure(_, said)| Failure::passing(said.replace(url, "")))?;
            joined(stage.root().join("output"))
        }
    }
}

/// All files under `path`, one after the other.
fn joined(path: PathBuf) -> Result<Vec<u8>, Failure> {
    let (mut all, mut todo) = (Vec::new(), Vec::from_iter(path.exists().then_some(path)));
    while let Some(path) = todo.pop() {
        if path.is_dir() {
            todo.extend(path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?);
            todo.sort_by(|a, b| b.cmp(a));
        } else if all.len() as u64 + path.metadata()?.len() < crate::limits::OUTPUT_BYTES as u64 {
            all.extend(std::fs::read(path)?);
        } else {
            return Err(format!("helm wrote more than {}", crate::limits::mib(crate::limits::OUTPUT_BYTES)).into());
        }
    }
    Ok(all)
}
