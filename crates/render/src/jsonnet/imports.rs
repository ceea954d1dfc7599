//! Finding imports: beside the importing file, in the library folders, and in the packages of a lock file.

use std::rc::Rc;

use mooring_core::object::Object;
use serde_json::Value;

use crate::error::{Diagnostic, Failure};
use crate::file;
use crate::run::Run;
use crate::tree::{EntryKind, ResolveError, Tree, base_name, collapse, find, from_spec, join, parent, resolve};

const LOCK: &str = "jsonnetfile.lock.json";

pub(super) struct Imports<'a> {
    run: &'a Run<'a>,
    /// The folder with `jsonnetfile.json`.
    project: Option<String>,
    /// The first one wins.
    libraries: Vec<String>,
    /// What `jb install` would have put into a `vendor` that is not committed.
    packages: Vec<Package>,
}

struct Package {
    /// Its folder under `vendor`, and its short name there.
    place: String,
    alias: String,
    /// Its repository and commit, unless it is a folder of the source's own.
    remote: Option<(String, String)>,
    folder: String,
}

impl<'a> Imports<'a> {
    /// `folder` is the source's path, and `base` the folder of the main file.
    pub(super) fn new(run: &'a Run<'a>, folder: &str, base: &str) -> Result<Self, Diagnostic> {
        let tree = run.job.tree;
        let above = || std::iter::successors(Some(base), |folder| (!folder.is_empty()).then(|| parent(folder)));
        let holder = |name| above().find(|folder| find(tree, &join(folder, name), EntryKind::File).is_some());
        let project = holder("tkrc.yaml").or_else(|| holder("jsonnetfile.json")).or_else(|| holder(LOCK));
        let mut imports = Self { run, project: project.map(Into::into), libraries: Vec::new(), packages: Vec::new() };
        for library in run.job.options.jsonnet.libs.iter().rev() {
            let outside =
                || Diagnostic::at(folder, 0, format!("the library folder {library} {}", ResolveError::Outside));
            imports.libraries.push(collapse(&from_spec(folder, library)).ok_or_else(outside)?);
        }
        imports.libraries.push(base.to_owned());
        if let Some(project) = project {
            imports.libraries.extend([join(project, "lib"), join(base, "vendor"), join(project, "vendor")]);
            imports.lock(base)?;
            imports.lock(project)?;
        }
        Ok(imports)
    }

    pub(super) fn project(&self) -> Option<&str> {
        self.project.as_deref()
    }

    fn lock(&mut self, folder: &str) -> Result<(), Diagnostic> {
        let tree = self.run.job.tree;
        let Some(location) = find(tree, &join(folder, LOCK), EntryKind::File) else { return Ok(()) };
        let bytes = self.run.read(tree, &location).map_err(|failure| failure.at(&location, 0))?;
        let lock = file::settings(&bytes).map_err(|error| error.of(&location))?;
        let packages = lock.list("/dependencies").iter().map(|entry| package(folder, entry));
        let packages: Option<Vec<_>> = packages.collect();
        let packages = packages.ok_or_else(|| Diagnostic::at(&location, 0, "a dependency has no usable source"))?;
        self.packages
            .extend(packages.into_iter().filter(|package| find(tree, &package.place, EntryKind::Folder).is_none()));
        Ok(())
    }

    /// The file that `path` means in the file `from`, named as if `vendor` were committed.
    pub(super) fn resolve(&self, from: &str, path: &str) -> Result<String, Failure> {
        let outside = || Failure::from(format!("the import {path} {}", ResolveError::Outside));
        if path.starts_with('/') {
            return Err(outside());
        }
        let mut left = false;
        for folder in [parent(from)].into_iter().chain(self.libraries.iter().map(String::as_str)) {
            match resolve(self.run.job.tree, &join(folder, path)) {
                Ok((location, EntryKind::File)) => return Ok(location),
                Err(ResolveError::Outside) => left = true,
                Err(error @ (ResolveError::Io(_) | ResolveError::Loop)) => {
                    return Err(format!("the import {path} {error}").into());
                }
                _ => {}
            }
            if let Some((name, ..)) =
                collapse(&join(folder, path)).map(|path| self.packaged(&path)).transpose()?.flatten()
            {
                return Ok(name);
            }
        }
        Err(if left { outside() } else { format!("the import {path} does not exist; see spec.jsonnet.libs").into() })
    }

    /// For a file of a package: its full name, its repository unless that is the source's, and its place in there.
    fn packaged(&self, path: &str) -> Result<Option<Packaged>, Failure> {
        let within = |folder: &str| path.strip_prefix(folder)?.strip_prefix('/');
        let holders = self.packages.iter().filter_map(|p| Some((p, within(&p.place).or_else(|| within(&p.alias))?)));
        // One package may lie within another.
        let Some((package, rest)) = holders.min_by_key(|(_, rest)| rest.len()) else { return Ok(None) };
        let fetch = |(url, commit): &(String, String)| {
            self.run
                .repository(url, Some(commit))
                .map_err(|failure| failure.about(format!("{LOCK}: {}", package.place)))
        };
        let remote = package.remote.as_ref().map(fetch).transpose()?;
        let location =
            find(remote.as_deref().unwrap_or(self.run.job.tree), &join(&package.folder, rest), EntryKind::File);
        Ok(location.map(|location| (join(&package.place, rest), remote, location)))
    }

    /// The content of a file that [`Self::resolve`] has named.
    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>, Failure> {
        let own = self.run.job.tree;
        let bytes = match find(own, name, EntryKind::File) {
            Some(location) => self.run.read(own, &location),
            None => {
                let (_, remote, location) = self.packaged(name)?.ok_or("does not exist")?;
                self.run.read(remote.as_deref().unwrap_or(own), &location)
            }
        };
        let bytes = bytes.map_err(|failure| failure.about(name))?;
        if !name.ends_with("sonnet") && !name.ends_with(".json") {
            return Ok(bytes);
        }
        Ok(file::text(&bytes).map_err(|error| error.of(name))?.replace("\r\n", "\n").into_bytes())
    }
}

type Packaged = (String, Option<Rc<dyn Tree>>, String);

fn package(project: &str, entry: &Value) -> Option<Package> {
    let vendor = join(project, "vendor");
    let named = |path: &str| join(&vendor, entry["name"].as_str().unwrap_or(base_name(path)));
    if let Some(directory) = entry["source"]["local"]["directory"].as_str() {
        let folder = collapse(&join(project, directory)).filter(|_| !directory.starts_with('/'))?;
        return Some(Package { place: named(&folder), alias: named(&folder), remote: None, folder });
    }
    let (url, folder) = (entry["source"]["git"]["remote"].as_str()?, collapse(entry.text("/source/git/subdir"))?);
    let address = url.split_once("://").map_or(url, |(_, rest)| rest);
    let address = address.split_once('@').map_or(address, |(_, rest)| rest);
    let address = if url.contains("://") { address.to_owned() } else { address.replacen(':', "/", 1) };
    let path = collapse(&join(address.trim_end_matches('/').trim_end_matches(".git"), &folder))?;
    let remote = Some((url.to_owned(), entry["version"].as_str()?.to_owned()));
    Some(Package { place: join(&vendor, &path), alias: named(&path), remote, folder })
}
