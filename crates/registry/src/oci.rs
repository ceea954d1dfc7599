//! The requests of the OCI distribution API that reading needs.

use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::object::Object;
use serde_json::Value;
use ureq::http::Method;

use crate::disk::{Folder, check_digest, digest_of, is_digest};
use crate::http::{self, Client};
use crate::{Package, Repository, Result};

const ACCEPT: (&str, &str) = (
    "accept",
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
     application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json",
);
/// What the specification asks registries to take.
const MANIFEST_BYTES: u64 = 4 << 20;
const TAG_BYTES: u64 = 16 << 20;
const TAG_PAGES: usize = 1000;

/// One repository of a registry.
pub(crate) struct Oci<'a> {
    pub(crate) client: &'a mut Client,
    pub(crate) repository: &'a Repository,
}

impl Oci<'_> {
    /// All tags but those of signatures.
    pub(crate) fn tags(&mut self) -> Result<Vec<Box<str>>> {
        let address = self.repository.address();
        let what = format!("the list of tags of {address}");
        let (mut tags, mut next, mut room) = (Vec::new(), "tags/list?n=1000".to_owned(), TAG_BYTES);
        for _ in 0..TAG_PAGES {
            let missing = || Finding::new(Reason::RepositoryNotFound, format!("there is no {address}; check its name"));
            let response = self.client.request(Method::GET, &next, &[])?.ok_or_else(missing)?;
            let link =
                http::header(&response, "link").and_then(|links| links.split(',').find(|link| link.contains("next")));
            let link = link.and_then(|link| Some(link.split_once('<')?.1.split_once('>')?.0.to_owned()));
            let page = http::bytes(response, &what, TAG_BYTES)?;
            room = room.checked_sub(page.len() as u64).ok_or_else(|| http::too_large(&what, TAG_BYTES))?;
            let no_registry =
                |_| Finding::new(Reason::RepositoryNotFound, format!("{address} does not answer as an OCI registry"));
            let page: Value = serde_json::from_slice(&page).map_err(no_registry)?;
            tags.extend(
                page.list("/tags")
                    .iter()
                    .filter_map(Value::as_str)
                    .filter(|tag| !tag.starts_with("sha256-"))
                    .map(Into::into),
            );
            match link {
                Some(link) => next = link,
                None => return Ok(tags),
            }
        }
        Err(Finding::new(Reason::RepositoryTooLarge, format!("{what} has more than {TAG_PAGES} pages")))
    }

    /// The digest that a tag points to. Unlike fetching its manifest, this does not count against Docker Hub's limits.
    pub(crate) fn resolve(&mut self, tag: &str) -> Result<Option<String>> {
        if tag.starts_with('.') || !tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Ok(None);
        }
        let Some(response) = self.client.request(Method::HEAD, &format!("manifests/{tag}"), &[ACCEPT])? else {
            return Ok(None);
        };
        match http::header(&response, "docker-content-digest").filter(|digest| is_digest(digest)) {
            Some(digest) => Ok(Some(digest.to_owned())),
            None => Ok(self.read("manifests", tag)?.map(|manifest| digest_of(&manifest))),
        }
    }

    /// A manifest, a small blob or a list of referrers.
    pub(crate) fn read(&mut self, kind: &str, reference: &str) -> Result<Option<Vec<u8>>> {
        let what = format!("{}@{reference}", self.repository.address());
        let Some(response) = self.client.request(Method::GET, &format!("{kind}/{reference}"), &[ACCEPT])? else {
            return Ok(None);
        };
        let bytes = http::bytes(response, &what, MANIFEST_BYTES)?;
        if is_digest(reference) && kind != "referrers" {
            check_digest(&format!("what {} gives", self.repository.address()), reference, &digest_of(&bytes))?;
        }
        Ok(Some(bytes))
    }

    /// Fetches the manifest with this digest and its layers, as far as `folder` lacks them.
    pub(crate) fn pull(&mut self, digest: &str, version: Option<&str>, folder: &Folder) -> Result<Package> {
        let address = self.repository.address();
        let missing = |digest: &str| Finding::new(Reason::RefNotFound, format!("{address} has no {digest}"));
        let manifest = match folder.read(digest) {
            Ok(manifest) => manifest,
            Err(_) => self.read("manifests", digest)?.ok_or_else(|| missing(digest))?,
        };
        folder.write(digest, &manifest)?;
        let what = format!("{address} {}", version.unwrap_or(digest));
        let package = Package::of_manifest(&manifest, version, &what, folder)?;
        for layer in package.layers.iter().filter(|layer| !folder.has(&layer.digest)) {
            let response = self.client.request(Method::GET, &format!("blobs/{}", layer.digest), &[])?;
            folder.save(
                response.ok_or_else(|| missing(&layer.digest))?,
                &format!("a layer of {what}"),
                Some(&layer.digest),
            )?;
        }
        Ok(package)
    }
}
