//! What Git says: a folder for each source, and ConfigMaps that come, go and move between them.

use std::collections::BTreeMap;

use fastrand::Rng;
use mooring_tests::Repository;
use serde_json::json;

use crate::manifests::*;

pub const GROUP: &str = "chaos.example";
pub const FOLDERS: [&str; 3] = ["chaos", "chaos-b", "chaos-c"];
/// Their deletion needs approval.
pub const GUARDED: [&str; 3] = ["c0", "c1", "c2"];

pub struct Git {
    /// Each ConfigMap's folder and colour.
    pub maps: BTreeMap<String, (usize, String)>,
    /// The Kite is in the first folder, and its size is that folder's version.
    pub kite_version: &'static str,
    /// Grows with every change to a folder, and is part of the name of its hook.
    pub versions: [u32; 3],
}

pub fn any_name(rng: &mut Rng) -> String {
    format!("c{}", rng.u8(..16))
}

impl Git {
    pub fn new() -> Self {
        Self { maps: BTreeMap::new(), kite_version: "v1", versions: [0; 3] }
    }

    /// Changes, adds, moves or removes a ConfigMap. Returns its name if it is removed.
    pub fn edit(&mut self, rng: &mut Rng) -> Option<String> {
        let name = any_name(rng);
        let before = self.maps.remove(&name);
        before.iter().for_each(|(folder, _)| self.versions[*folder] += 1);
        let shade = format!("shade-{}", rng.u8(..));
        let (folder, colour) = match (before, rng.u8(..6)) {
            (Some(_), 0) => return Some(name),
            (Some((_, colour)), 1 | 2) => (rng.usize(..FOLDERS.len()), colour),
            (Some((folder, _)), 3 | 4) => (folder, shade),
            _ => (rng.usize(..FOLDERS.len()), shade),
        };
        self.versions[folder] += 1;
        self.maps.insert(name, (folder, colour));
        None
    }

    pub fn folders(&self) -> BTreeMap<String, usize> {
        self.maps.iter().map(|(name, (folder, _))| (name.clone(), *folder)).collect()
    }

    pub fn hook_name(&self, folder: usize) -> String {
        format!("hook-{folder}-{}", self.versions[folder])
    }

    pub fn commit(&self, repository: &Repository) -> String {
        for (at, folder) in FOLDERS.iter().enumerate() {
            let manifest = |(name, (_, colour)): (&String, &(usize, String))| match GUARDED.contains(&name.as_str()) {
                true => annotated(&config_map(name, colour), "mooring.dev/prune", "confirm"),
                false => config_map(name, colour),
            };
            let mut text: String = self.maps.iter().filter(|(_, (place, _))| *place == at).map(manifest).collect();
            text += &config_map(&format!("anchor-{at}"), "blue");
            // A pin is a rollback to Helm, so each of these has one occasion to run.
            let hook =
                if at == 1 { job(&self.hook_name(at), "app:1") } else { config_map(&self.hook_name(at), "blue") };
            let moments = if at == 2 { "post-install,post-upgrade" } else { "pre-install,pre-upgrade" };
            text += &marked(&hook, json!({"helm.sh/hook": moments}));
            if at == 0 {
                text += &kites_at(GROUP, self.kite_version);
                text +=
                    &kite(GROUP, json!({"size": self.versions[0]})).replace("/v1", &format!("/{}", self.kite_version));
            }
            repository.write(&format!("{folder}/app.yaml"), text);
        }
        repository.commit()
    }
}
