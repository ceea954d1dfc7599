//! Laying out a chart of the repository, with the dependencies that it does not bring along.

use mooring_core::object::Object;
use mooring_core::versions::{self, Range};
use serde_json::Value;

use super::pull::{Chart, pull};
use crate::choose::CHART;
use crate::error::{Diagnostic, Failure};
use crate::run::Run;
use crate::stage::Stage;
use crate::tree::{Entry, EntryKind, Tree, find, join, resolve, resolve_from};
use crate::{file, limits, sops};

/// Puts the chart in `folder` at `place` on the stage.
pub(crate) fn lay_out(run: &Run, tree: &dyn Tree, folder: &str, stage: &Stage, place: &str) -> Result<(), Diagnostic> {
    Layout { run, tree, stage, above: Vec::new(), entries: 0 }.chart(folder, place)
}

struct Layout<'a> {
    run: &'a Run<'a>,
    tree: &'a dyn Tree,
    stage: &'a Stage,
    /// The charts and folders that are being laid out.
    above: Vec<String>,
    entries: usize,
}

impl Layout<'_> {
    fn settings(&self, folder: &str, name: &str) -> Result<Option<Value>, Diagnostic> {
        let Some(location) = find(self.tree, &join(folder, name), EntryKind::File) else { return Ok(None) };
        let bytes = self.run.read(self.tree, &location).map_err(|failure| failure.at(&location, 0))?;
        file::settings(&bytes).map(Some).map_err(|error| error.of(&location))
    }

    fn chart(&mut self, folder: &str, place: &str) -> Result<(), Diagnostic> {
        let name = join(folder, CHART);
        let chart = self.settings(folder, CHART)?.ok_or_else(|| Diagnostic::at(&name, 0, "does not exist"))?;
        self.folder(folder, place, false)?;
        let (wanted, lock) = match self.settings(folder, "requirements.yaml")? {
            Some(requirements) => (requirements, "requirements.lock"),
            None => (chart, "Chart.lock"),
        };
        let lock = self.settings(folder, lock)?.unwrap_or_default();
        self.above.push(folder.to_owned());
        let mut seen = Vec::new();
        for dependency in wanted.list("/dependencies") {
            // One chart may be wanted under several aliases.
            let identity = ["name", "repository", "version"].map(|field| &dependency[field]);
            if !seen.contains(&identity) {
                seen.push(identity);
                let place = format!("{place}/charts/dependency-{}", seen.len());
                let about = format!("the dependency {}", dependency.text("/name"));
                self.dependency(folder, &place, dependency, &lock)
                    .map_err(|failure| failure.about(about).at(&name, 0))?;
            }
        }
        self.above.pop();
        Ok(())
    }

    fn dependency(&mut self, folder: &str, place: &str, wanted: &Value, lock: &Value) -> Result<(), Failure> {
        let (name, repository) = (wanted.text("/name"), wanted.text("/repository"));
        let version = match &wanted["version"] {
            Value::Number(number) => number.to_string(),
            other => other.as_str().filter(|text| !text.is_empty()).unwrap_or("*").to_owned(),
        };
        let range: Range = version.parse()?;
        let fits = |text: &str| versions::parse(text).is_some_and(|version| range.contains(&version));
        let charts = find(self.tree, &join(folder, "charts"), EntryKind::Folder);
        let brought = charts.and_then(|charts| self.tree.list(&charts).ok()).unwrap_or_default();
        let is_it = |entry: &Entry| {
            let packaged = entry.name.strip_prefix(name).and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".tgz"));
            entry.name == name || packaged.is_some_and(fits)
        };
        if repository.is_empty() || brought.iter().any(is_it) {
            return Ok(());
        }
        if let Some(path) = repository.strip_prefix("file://") {
            let (location, _) =
                resolve_from(self.tree, folder, path).map_err(|error| format!("{repository} {error}"))?;
            return Ok(self.chart(&location, place)?);
        }
        let locked = lock
            .list("/dependencies")
            .iter()
            .filter(|locked| locked["name"] == name && locked["repository"] == repository);
        let version = locked.map(|locked| locked.text("/version")).find(|locked| fits(locked)).unwrap_or(&version);
        self.stage.put(&format!("{place}.tgz"), &pull(self.run, &Chart { repository, name, version })?).map(drop)
    }

    fn folder(&mut self, folder: &str, place: &str, templates: bool) -> Result<(), Diagnostic> {
        let refuse = |message: String| Diagnostic::at(folder, 0, message);
        if self.above.iter().any(|above| above == folder) || self.above.len() > limits::FOLDER_DEPTH {
            return Err(refuse("links or dependencies lead back to this folder, or are nested too deep".to_owned()));
        }
        let entries = self.tree.list(folder).map_err(|error| refuse(format!("cannot be read: {error}")))?;
        self.entries += entries.len();
        if self.entries > limits::ENTRIES {
            return Err(refuse(format!("the chart has more than {} files and folders", limits::ENTRIES)));
        }
        self.above.push(folder.to_owned());
        for Entry { name, kind } in entries.into_iter().filter(|entry| entry.name != ".git") {
            let (path, place) = (join(folder, &name), join(place, &name));
            let found = if kind == EntryKind::Link { resolve(self.tree, &path) } else { Ok((path.clone(), kind)) };
            match found.map_err(|error| Diagnostic::at(&path, 0, format!("the symbolic link's target {error}")))? {
                (location, EntryKind::Folder) => self.folder(&location, &place, templates || name == "templates")?,
                (location, EntryKind::File) => {
                    self.file(&location, &place, templates || name == "values.yaml")
                        .map_err(|failure| failure.at(&path, 0))?;
                }
                (_, EntryKind::Submodule) => {
                    return Err(Diagnostic::at(&path, 0, "is a submodule; set spec.submodules"));
                }
                _ => {}
            }
        }
        self.above.pop();
        Ok(())
    }

    /// `needed` is for files that Helm is sure to read.
    fn file(&self, location: &str, place: &str, needed: bool) -> Result<(), Failure> {
        let stored = self.run.read_stored(self.tree, location)?;
        let bytes = match sops::decrypt(self.run, location, &stored) {
            Ok(plain) => plain.unwrap_or(stored),
            // It may be for another cluster. If a template does read it, its object is refused.
            Err(_) if !needed => stored,
            Err(failure) => return Err(failure),
        };
        if !needed {
            self.run.tells_time.update(|so_far| so_far || location.ends_with(".tgz"));
            return self.stage.put(place, &bytes).map(drop);
        }
        let text = file::text(&bytes).map_err(|error| format!("line {}: {}", error.0, error.1))?;
        self.run
            .tells_time
            .update(|so_far| so_far || text.split(|c: char| !c.is_alphanumeric()).any(|word| word == "now"));
        self.stage.put(place, text.as_bytes()).map(drop)
    }
}
