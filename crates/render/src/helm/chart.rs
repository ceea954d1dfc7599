//! Laying out a chart, with the dependencies that it does not bring along.

use mooring_core::object::Object;
use mooring_core::versions::{self, Range};
use serde_json::Value;

use super::functions::{Pass, definitions};
use super::ignore::Ignore;
use super::pull::{Chart, pull};
use crate::archive::Archive;
use crate::choose::CHART;
use crate::error::{Diagnostic, Failure};
use crate::run::Run;
use crate::stage::Stage;
use crate::tree::{Entry, EntryKind, Tree, base_name, find, join, parent, resolve, resolve_from};
use crate::{file, limits, sops};

const IGNORE: &str = ".helmignore";

/// Where the files of a chart are.
#[derive(Clone, Copy)]
pub(crate) enum Files<'a> {
    /// In a folder of a repository.
    Folder(&'a dyn Tree, &'a str),
    /// In an archive. Its `.helmignore` was applied when that was made.
    Packaged(&'a dyn Tree),
}

impl<'a> Files<'a> {
    /// The folder by which messages name the chart's files.
    pub(super) fn folder(self) -> &'a str {
        if let Self::Folder(_, folder) = self { folder } else { "" }
    }
}

/// Puts a chart at `place` on the stage.
pub(crate) fn lay_out(run: &Run, files: Files, stage: &Stage, place: &str) -> Result<(), Diagnostic> {
    let (tree, folder, archives) = match files {
        Files::Folder(tree, folder) => (tree, folder, 0),
        Files::Packaged(tree) => (tree, "", 1),
    };
    Layout { run, tree, stage, archives, above: Vec::new(), entries: 0 }.chart(folder, place)?;
    let define = || {
        let apis = if run.uses().apis { run.apis()? } else { Vec::new() };
        stage.insist(&format!("{place}/templates/_mooring.tpl"), definitions(run.pass(), apis.iter()).as_bytes())
    };
    if run.pass() != Pass::Unchanged {
        define().map_err(|failure| failure.at(&join(folder, CHART), 0))?;
    }
    Ok(())
}

struct Layout<'a> {
    run: &'a Run<'a>,
    tree: &'a dyn Tree,
    stage: &'a Stage,
    /// How many archives `tree` lies in.
    archives: usize,
    /// The charts and folders that are being laid out.
    above: Vec<String>,
    entries: usize,
}

/// A folder within a chart.
#[derive(Clone, Copy)]
struct Within<'a> {
    ignore: &'a Ignore,
    /// Its path from the chart's folder.
    path: &'a str,
    has_templates: bool,
}

impl Layout<'_> {
    fn settings(&self, folder: &str, name: &str) -> Result<Option<Value>, Diagnostic> {
        let Some(location) = find(self.tree, &join(folder, name), EntryKind::File) else { return Ok(None) };
        let bytes = self.run.read(self.tree, &location).map_err(|failure| failure.at(&location, 0))?;
        file::settings(&bytes).map(Some).map_err(|error| error.of(&location))
    }

    fn ignore(&self, folder: &str) -> Result<Ignore, Failure> {
        if self.archives > 0 || self.run.pass() == Pass::Unchanged {
            return Ok(Ignore::default());
        }
        let stored =
            find(self.tree, &join(folder, IGNORE), EntryKind::File).map(|at| self.run.read_stored(self.tree, &at));
        let bytes = stored.transpose()?.unwrap_or_default();
        Ok(Ignore::parse(&file::text(&bytes).map_err(|error| error.describe())?)?)
    }

    fn chart(&mut self, folder: &str, place: &str) -> Result<(), Diagnostic> {
        let name = join(folder, CHART);
        let chart = self.settings(folder, CHART)?.ok_or_else(|| Diagnostic::at(&name, 0, "does not exist"))?;
        let ignore = self.ignore(folder).map_err(|failure| failure.at(&join(folder, IGNORE), 0))?;
        self.folder(folder, place, Within { ignore: &ignore, path: "", has_templates: false })?;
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
        self.packaged(&pull(self.run, &Chart { repository, name, version })?, place)
    }

    /// A packaged subchart is unpacked, since its templates have to be rewritten too.
    fn packaged(&self, bytes: &[u8], place: &str) -> Result<(), Failure> {
        if self.run.pass() == Pass::Unchanged {
            self.run.note_use(|uses| uses.real_clock = true);
            return self.stage.put(&format!("{place}.tgz"), bytes).map(drop);
        }
        if self.archives >= limits::ARCHIVE_DEPTH {
            return Err(format!("packaged charts are nested more than {} deep", limits::ARCHIVE_DEPTH).into());
        }
        let tree = &Archive::of_chart(bytes)?;
        let mut inner = Layout { tree, archives: self.archives + 1, above: Vec::new(), entries: 0, ..*self };
        // Helm takes the dependencies of a packaged subchart as they come.
        Ok(inner.folder(
            "",
            &format!("{place}.unpacked"),
            Within { ignore: &Ignore::default(), path: "", has_templates: false },
        )?)
    }

    fn folder(&mut self, folder: &str, place: &str, within: Within) -> Result<(), Diagnostic> {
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
            let inner = &join(within.path, &name);
            let is_folder = matches!(found, Ok((_, EntryKind::Folder | EntryKind::Submodule)));
            if within.ignore.ignores(inner, is_folder) || inner == IGNORE && self.run.pass() != Pass::Unchanged {
                continue;
            }
            match found.map_err(|error| Diagnostic::at(&path, 0, format!("the symbolic link's target {error}")))? {
                (location, EntryKind::Folder) => {
                    let has_templates = within.has_templates || name == "templates";
                    self.folder(&location, &place, Within { path: inner, has_templates, ..within })?;
                }
                (location, EntryKind::File) => {
                    self.file(&location, &place, inner, within.has_templates)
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

    /// `path` is from the chart's folder.
    fn file(&self, location: &str, place: &str, path: &str, has_templates: bool) -> Result<(), Failure> {
        let name = base_name(path);
        let is_needed = has_templates || name == "values.yaml";
        let stored = self.run.read_stored(self.tree, location)?;
        let bytes = match sops::decrypt(self.run, location, &stored) {
            Ok(plain) => plain.unwrap_or(stored),
            // It may be for another cluster. If a template does read it, its object is refused.
            Err(_) if !is_needed => stored,
            Err(failure) => return Err(failure),
        };
        if let Some(stem) = place.strip_suffix(".tgz").filter(|_| is_in_chart(parent(path), "charts")) {
            return self.packaged(&bytes, stem);
        }
        let text = match str::from_utf8(&bytes) {
            _ if is_needed => file::text(&bytes).map_err(|error| error.describe())?,
            Ok(text) if !name.ends_with(".md") && name != "values.schema.json" && name != CHART => text.into(),
            _ => return self.stage.put(place, &bytes).map(drop),
        };
        let mut folders = path.match_indices('/').map(|(at, _)| &path[..at]);
        let is_template = folders.any(|folder| is_in_chart(folder, "templates"));
        let text = self.run.rewrite(is_template, |rewriter| rewriter.text(&text));
        self.stage.put(place, text.as_bytes()).map(drop)
    }
}

/// True if `folder` is the one called `name` in the chart or in one of its subcharts.
pub(super) fn is_in_chart(folder: &str, name: &str) -> bool {
    let names = Vec::from_iter(folder.split('/'));
    names.len() % 2 == 1
        && names.last() == Some(&name)
        && names.iter().step_by(2).rev().skip(1).all(|name| *name == "charts")
}
