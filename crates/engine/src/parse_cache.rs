//! Caches the manifests of each plain YAML file, so that the next render parses only the files that have changed.

use std::collections::HashMap;
use std::sync::Arc;

use mooring_cluster::Catalog;
use mooring_core::manifest::Manifest;
use mooring_render::FileHash;

/// For each file, its content hash and the manifests that it contains.
#[derive(Default)]
pub(crate) struct ManifestsByFile(HashMap<Arc<str>, (FileHash, Vec<Arc<Manifest>>)>);

impl ManifestsByFile {
    pub(crate) fn new<'a>(
        files: Vec<(Arc<str>, FileHash)>,
        manifests: impl Iterator<Item = &'a Arc<Manifest>>,
    ) -> Self {
        let mut files: HashMap<_, _> = files.into_iter().map(|(file, content)| (file, (content, Vec::new()))).collect();
        for manifest in manifests {
            files.get_mut(&manifest.origin.file).into_iter().for_each(|(_, own)| own.push(manifest.clone()));
        }
        Self(files)
    }
}

/// The files of an earlier render with the same inputs, and the cluster's current discovery data.
#[derive(Default)]
pub(crate) struct ParseCache(pub(crate) Arc<ManifestsByFile>, pub(crate) Arc<Catalog>);

impl ParseCache {
    pub(crate) fn get(&self, file: &str, content: FileHash) -> Option<&[Arc<Manifest>]> {
        let Self(files, catalog) = self;
        let (known, manifests) = files.0.get(file)?;
        // An object's namespace depends on the scope of its kind, which a CRD in another file may have changed.
        let has_same_scope = |manifest: &Arc<Manifest>| {
            catalog.is_namespaced(&manifest.id.kind) == Some(!manifest.id.namespace.is_empty())
        };
        (*known == content && manifests.iter().all(has_same_scope)).then_some(manifests)
    }
}
