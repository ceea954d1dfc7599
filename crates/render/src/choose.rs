//! Which renderer a path calls for.

use mooring_api::Renderer;

use crate::error::Diagnostic;
use crate::job::Options;
use crate::tree::{EntryKind, Tree, base_name, join, resolve, tidy_path};

/// The names that a kustomization may have.
pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub(crate) const CHART: &str = "Chart.yaml";
pub(crate) const MAIN: &str = "main.jsonnet";

/// Whether a file of this name calls for kustomize or Helm.
pub(crate) fn is_marker(name: &str) -> bool {
    name == CHART || KUSTOMIZATIONS.contains(&name)
}

/// Where the path of `options` really is, and whether that is a folder.
pub(crate) fn locate(tree: &dyn Tree, options: &Options) -> Result<(String, bool), Diagnostic> {
    let path = tidy_path(&options.path);
    let found = resolve(tree, &path).map_err(|error| Diagnostic::at(&path, 0, format!("the path {error}")))?;
    Ok((found.0, found.1 == EntryKind::Folder))
}

/// The renderer that `options` names, or else the one for what their path holds.
pub fn choose(tree: &dyn Tree, options: &Options) -> Result<Renderer, Diagnostic> {
    if options.helm.chart.is_some() {
        return Ok(Renderer::Helm);
    }
    if let Some(renderer) = options.renderer.or(options.jsonnet.main.as_ref().map(|_| Renderer::Jsonnet)) {
        return Ok(renderer);
    }
    let (location, is_folder) = locate(tree, options)?;
    let unreadable = |error| Diagnostic::at(&location, 0, format!("cannot be read: {error}"));
    let holds = |name: &str| match is_folder {
        true => tree.kind(&join(&location, name)).map(|kind| kind.is_some()).map_err(unreadable),
        false => Ok(base_name(&location) == name),
    };
    let markers = KUSTOMIZATIONS.map(|name| (name, Renderer::Kustomize));
    for (name, renderer) in markers.into_iter().chain([(CHART, Renderer::Helm), (MAIN, Renderer::Jsonnet)]) {
        if holds(name)? {
            return Ok(renderer);
        }
    }
    let is_jsonnet = if is_folder {
        // Only where there is nothing that plain rendering could be meant for.
        let entries = tree.list(&location).map_err(unreadable)?;
        let mut visible = entries.iter().filter(|entry| !entry.name.starts_with('.'));
        visible.clone().any(|entry| entry.name.ends_with(".jsonnet"))
            && visible.all(|entry| entry.kind == EntryKind::File && !crate::select::is_manifest_name(&entry.name))
    } else {
        location.ends_with(".jsonnet")
    };
    Ok(if is_jsonnet { Renderer::Jsonnet } else { Renderer::Plain })
}
