//! Accepting into a kustomization. What a patch comes to depends on all else in it, so each is tried by a render.

use mooring_core::fields::{Difference, between, merge_patch};
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::object::Object;
use mooring_engine::Target;
use mooring_render::{EntryKind, KUSTOMIZATIONS, amend, literal, to_yaml};
use serde_json::{Value, json};

use super::desk::Desk;
use crate::error::{Error, Result};

/// A new file beside the kustomization.
type NewFile<'a> = Option<(&'a str, &'a Value)>;

fn push(settings: &mut Value, list: &str, entry: Value) {
    settings[list] = settings[list].as_array().into_iter().flatten().cloned().chain([entry]).collect();
}

impl Desk<'_> {
    /// Drafts a file and a change to the kustomization, provided that they change `id` alone, and as `is_right` wants.
    fn attempt(
        &mut self,
        id: &ObjectId,
        new: NewFile,
        change: impl FnOnce(&mut Value, &str),
        is_right: impl Fn(&Manifest) -> bool,
    ) -> Result<Option<Vec<String>>> {
        let is_file = |path: &String| self.tree.kind_of(path) == Some(EntryKind::File);
        let mut candidates =
            KUSTOMIZATIONS.map(|name| format!("{}/{name}", self.path)).into_iter().chain([self.path.to_owned()]);
        let top = candidates.find(is_file).unwrap_or_default().trim_start_matches('/').to_owned();
        let (mut tree, mut files, mut name) = (self.tree.clone(), vec![top.clone()], String::new());
        if let Some((stem, content)) = new {
            let file = tree.free_path(top.rsplit_once('/').map_or("", |(folder, _)| folder), stem)?;
            tree.draft(&file, to_yaml(content).into())?;
            file.rsplit('/').next().unwrap_or_default().clone_into(&mut name);
            files.insert(0, file);
        }
        let change = |settings: &mut Value| {
            change(settings, &name);
            Ok(())
        };
        tree.draft(&top, amend(&tree.bytes(&top)?, 0, change).map_err(|cause| format!("{top}: {cause}"))?)?;
        let others =
            |target: &Target| Vec::from_iter(target.manifests.values().filter(|it| it.id != *id).map(|it| it.digest));
        let is_good = |target: &Target| {
            target.manifests.get(id).is_some_and(|it| is_right(it))
                && Some(others(target)) == self.rendered.as_ref().map(others)
        };
        let Some(target) = self.render(&tree).ok().filter(is_good) else { return Ok(None) };
        (*self.tree, self.rendered) = (tree, Some(target));
        Ok(Some(files))
    }

    pub(super) fn add_resource(&mut self, id: &ObjectId, stem: &str, object: &Value) -> Result<Vec<String>> {
        let files = self.attempt(
            id,
            Some((stem, object)),
            |settings, file| push(settings, "resources", file.into()),
            |_| true,
        )?;
        files.ok_or_else(|| {
            Error("the kustomization would give it another name or namespace; add this where it keeps them".to_owned())
        })
    }

    /// A strategic merge patch reads best. A JSON patch can say what that cannot, such as an order.
    pub(super) fn patch(&mut self, present: &Manifest, wanted: &Value) -> Result<Vec<String>> {
        let (id, before) = (&present.id, present.value());
        let differences = between(&before, wanted);
        let mut merge = merge_patch(&differences, wanted);
        (merge["apiVersion"], merge["kind"], merge["metadata"]["name"]) =
            (json!(present.api_version), json!(id.kind.kind), json!(id.name));
        let patches =
            [Some(merge), Some(json!(json_patch::diff(&before, wanted)))].map(|patch| patch.as_ref().map(literal));
        let has_namesake = self
            .rendered
            .iter()
            .flat_map(|it| it.manifests.keys())
            .any(|it| (&it.kind, &it.name) == (&id.kind, &id.name) && it != id);
        let (stem, plain) = (format!("{}-{}.patch", id.name, id.kind.kind), patches.iter().map(|patch| (patch, false)));
        for (patch, tuned) in plain.chain([&None].into_iter().chain(&patches).map(|patch| (patch, true))) {
            let change = |settings: &mut Value, file: &str| {
                // The kustomization's own prefix and suffix are added after its patches.
                let name = id.name.strip_prefix(settings.text("/namePrefix")).unwrap_or(&id.name);
                let mut target = json!({"kind": id.kind.kind, "name": name.strip_suffix(settings.text("/nameSuffix")).unwrap_or(name)});
                if has_namesake {
                    target["namespace"] = json!(id.namespace);
                }
                differences
                    .iter()
                    .filter(|_| tuned)
                    .for_each(|difference| tune(settings, difference, target.text("/name")));
                if patch.is_some() {
                    push(settings, "patches", json!({"path": file, "target": target}));
                }
            };
            let is_right = |result: &Manifest| {
                between(&result.value(), wanted)
                    .iter()
                    .all(|it| result.generated.iter().any(|path| it.path.is_same_place(path, wanted)))
            };
            if let Some(files) =
                self.attempt(id, patch.as_ref().map(|patch| (stem.as_str(), patch)), change, is_right)?
            {
                return Ok(files);
            }
        }
        Err(Error(format!(
            "no patch gives this, as a generator or a transformer has the last word; change it in {}",
            present.origin.file
        )))
    }
}

/// `images` and `replicas` come after the patches, so a value that they set has to be changed there.
fn tune(settings: &mut Value, difference: &Difference, name: &str) {
    let (Some(new), Some(old), path) = (&difference.desired, &difference.live, difference.path.to_string()) else {
        return;
    };
    let list = if path == "spec.replicas" { "replicas" } else { "images" };
    for entry in
        settings.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().filter(|entry| entry.is_object())
    {
        match (old.as_str().map(image_parts), new.as_str().map(image_parts)) {
            _ if list == "replicas" && entry["name"] == name => entry["count"] = new.clone(),
            (Some([old, ..]), Some([repository, tag, digest]))
                if path.ends_with(".image") && *entry.get("newName").unwrap_or(&entry["name"]) == old =>
            {
                let repository = if entry["name"] == repository { "" } else { repository };
                for (field, value) in [("newName", repository), ("newTag", tag), ("digest", digest)] {
                    entry[field] = value.into();
                    entry.as_object_mut().filter(|_| value.is_empty()).and_then(|fields| fields.remove(field));
                }
            }
            _ => {}
        }
    }
}

/// The repository, the tag and the digest.
fn image_parts(image: &str) -> [&str; 3] {
    let (rest, digest) = image.split_once('@').unwrap_or((image, ""));
    let (repository, tag) = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, ""));
    [repository, tag, digest]
}
