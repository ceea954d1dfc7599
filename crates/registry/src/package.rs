//! One fetched version of a chart or artifact, and how its layers become files.

use std::sync::Arc;

use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::object::Object;
use mooring_core::text;
use mooring_render::Archive;
use serde_json::Value;

use crate::Result;
use crate::disk::{DOWNLOAD_BYTES, Folder, is_digest};

const HELM_CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
/// Before Helm 3.7.
const OLD_HELM_CHART: &str = "application/tar+gzip";
const HELM_PROVENANCE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
const TITLE: &str = "org.opencontainers.image.title";
const UNPACK: &str = "io.deis.oras.content.unpack";
const LAYERS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
enum Content {
    Chart,
    /// A `.tar.gz` of files, as Flux makes it.
    Files,
    /// A `.tar.gz` of one folder, as oras makes it.
    Folder,
    /// One file with this name. oras says that it is a tar, which it is not.
    File(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer {
    pub(crate) digest: String,
    content: Content,
}

/// A chart or an artifact whose files are in the cache.
#[derive(Clone, PartialEq)]
pub struct Package {
    /// The digest of its OCI manifest or, from an index, of its archive.
    pub digest: String,
    /// A chart's version; empty for an artifact.
    pub version: String,
    /// Who made it, if it says so.
    pub author: String,
    /// What it was made from, if it says so.
    pub description: String,
    pub(crate) layers: Arc<[Layer]>,
    folder: Folder,
}

fn layers_of(manifest: &Value, is_chart: bool) -> std::result::Result<Vec<Layer>, &'static str> {
    if manifest["manifests"].is_array() {
        return Err("is an index of several manifests; name one of them");
    }
    let is_helms = manifest.text("/config/mediaType").contains("helm");
    let layer = |layer: &Value| {
        let (media_type, title) = (layer.text("/mediaType"), layer["annotations"][TITLE].as_str());
        let content = match title {
            _ if media_type == HELM_PROVENANCE => return None,
            _ if media_type == HELM_CHART || is_helms && media_type == OLD_HELM_CHART => Content::Chart,
            _ if is_chart => return None,
            Some(_) if layer["annotations"][UNPACK] == "true" => Content::Folder,
            Some(name) if !media_type.ends_with("gzip") && !name.ends_with(".tgz") && !name.ends_with(".tar.gz") => {
                Content::File(name.to_owned())
            }
            _ if title.is_some() || media_type.ends_with("gzip") => Content::Files,
            _ => return None,
        };
        Some(Layer { digest: layer.text("/digest").to_owned(), content })
    };
    let layers = Vec::from_iter(manifest.list("/layers").iter().filter_map(layer));
    match layers.len() {
        0 if is_chart => Err("is no Helm chart"),
        0 => Err("has no layer that is a .tar.gz or a named file"),
        count if count > LAYERS => Err("has more than 1000 layers"),
        _ if layers.iter().all(|layer| is_digest(&layer.digest)) => Ok(layers),
        _ => Err("has a layer without a sha256 digest"),
    }
}

impl Package {
    /// A chart that is the one file with this digest.
    pub(crate) fn of_archive(digest: String, version: &str, folder: &Folder) -> Self {
        let layers = [Layer { digest: digest.clone(), content: Content::Chart }].into();
        Self {
            digest,
            version: version.to_owned(),
            author: String::new(),
            description: String::new(),
            layers,
            folder: folder.clone(),
        }
    }

    /// What an OCI manifest describes. `version` is given for a chart, and `what` is what messages call it.
    pub(crate) fn of_manifest(manifest: &[u8], version: Option<&str>, what: &str, folder: &Folder) -> Result<Self> {
        let (digest, manifest) =
            (crate::disk::digest_of(manifest), serde_json::from_slice(manifest).unwrap_or_default());
        let layers = layers_of(&manifest, version.is_some())
            .map_err(|cause| Finding::new(Reason::RefNotFound, format!("{what} {cause}")))?;
        let sizes = manifest.list("/layers").iter().filter_map(|layer| layer["size"].as_u64());
        if sizes.fold(0, u64::saturating_add) > DOWNLOAD_BYTES {
            return Err(crate::http::too_large(what, DOWNLOAD_BYTES));
        }
        let says = |name: &str| manifest["annotations"][format!("org.opencontainers.image.{name}")].as_str();
        Ok(Self {
            author: text::line(says("authors").unwrap_or_default(), 64),
            description: text::line(
                says("revision").or(says("version")).or(says("description")).unwrap_or_default(),
                120,
            ),
            layers: layers.into(),
            ..Self::of_archive(digest, version.unwrap_or_default(), folder)
        })
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.layers.iter().all(|layer| self.folder.has(&layer.digest))
    }

    /// Reads its files. With `enter_folder`, an artifact that is one folder has that folder as its root. This blocks.
    pub fn open(&self, enter_folder: bool) -> Result<Archive> {
        let mut files = Archive::default();
        for Layer { digest, content } in &*self.layers {
            let bytes = self.folder.read(digest)?;
            let added = match content {
                Content::Chart => files.unpack(&bytes[..], true),
                Content::Files => files.unpack(&bytes[..], false),
                Content::Folder => files.unpack(&bytes[..], enter_folder && self.layers.len() == 1),
                Content::File(name) => files.add(name, bytes),
            };
            added.map_err(|cause| Finding::new(Reason::RenderFailed, cause))?;
        }
        Ok(files)
    }
}
