//! Working out what Git has to say for the cluster to be right as it is.

mod desk;
mod kustomize;

use mooring_api::{DriftedField, GitSource, ObjectRef};
use mooring_core::drift::Purpose;
use mooring_core::export::export;
use mooring_core::fields::{Difference, accepted, between};
use mooring_core::id::ObjectId;
use mooring_core::manifest::{Document, Manifest};
use mooring_core::mask::Mask;
use mooring_core::text;
use mooring_engine::{Agent, Assessment, DiffRequest, strip_defaults};
use serde::Serialize;
use serde_json::Value;

use self::desk::Desk;
use crate::drift::{diff, mask_of, purpose};
use crate::error::{Error, Result};
use crate::fields::{fields, masked};
use crate::{Session, WorkingTree};

const SECRET: &str = "a Secret's values are never written in the clear; change it in Git with sops";

/// What to accept. The default is all drift.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    /// Only this object, which may also be an unmanaged one.
    pub object: Option<String>,
    /// The fields under `spec.ignore` instead of the drift.
    pub ignored: bool,
    /// The unmanaged objects instead of the drift.
    pub unmanaged: bool,
}

/// What became of one object.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "outcome")]
pub enum Outcome {
    /// It is in these files now.
    Written {
        /// From the working tree's root.
        files: Vec<String>,
    },
    /// The working tree said so already.
    Present,
    /// It takes a person.
    Manual {
        /// Why, and where the change belongs.
        advice: String,
    },
}

/// One object that was to be accepted.
#[derive(Clone, Debug, Serialize)]
pub struct Accepted {
    /// Which.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// What became of it.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The fields that change, from `desired` to `live`.
    pub fields: Vec<DriftedField>,
    /// For an unmanaged object, its manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Value>,
}

impl Accepted {
    fn new(object: ObjectRef, result: Result<Vec<String>>) -> Self {
        let outcome = match result {
            Ok(files) if files.is_empty() => Outcome::Present,
            Ok(files) => Outcome::Written { files },
            Err(Error(advice)) => Outcome::Manual { advice },
        };
        Self { object, outcome, fields: Vec::new(), manifest: None }
    }
}

fn holds_secret(value: &Value, mask: &Mask) -> bool {
    let mut hidden = value.clone();
    mask.hide_in(&mut hidden, false);
    hidden != *value
}

impl Session {
    /// Drafts the changes in `tree`, for the caller to save.
    pub async fn accept(&self, source: &GitSource, tree: &mut WorkingTree, wish: &Wish) -> Result<Vec<Accepted>> {
        let has_synced = source.status.as_ref().is_some_and(|status| status.fetched_revision.is_some());
        tree.mismatch(source)
            .filter(|_| has_synced)
            .map_or(Ok(()), |why| Err(format!("{why}; run this in a clone of it")))?;
        let recipe = self.recipe(source).await?;
        let held = self.held(source, &recipe, Some(tree)).await?;
        let named = match &wish.object {
            Some(object) => Some(self.named(object).await?),
            None => None,
        };
        let is_wanted = |id: &ObjectId| named.as_ref().is_none_or(|named| named.is(id));
        let strays = match &named {
            Some(_) if held.iter().any(|target| target.manifests.keys().any(is_wanted)) => None,
            Some(named) => Some(vec![self.locate(source, named).await?.1]),
            None if wish.unmanaged => Some(self.unmanaged(source, Some(tree)).await?.iter().map(Into::into).collect()),
            None => None,
        };
        let (mut desk, mut all) = (Desk::new(self, source, &recipe, tree)?, Vec::new());
        let mask = mask_of(&held).with(&recipe.supplies.mask);
        if let Some(strays) = strays {
            for id in strays {
                all.push(self.take_in(&id, &mut desk, &mask).await?);
            }
            return desk.check().map(|()| all);
        }
        let mut strict = source.clone();
        strict.spec.ignore.retain(|_| !wish.ignored);
        let (agent, strict_agent) = (self.agent(source)?, self.agent(&strict)?);
        for (id, compared) in self.compare(&strict, &held, is_wanted).await? {
            let Some(manifest) = held.iter().find_map(|target| target.manifests.get(&id)) else { continue };
            let object = id.to_ref(&manifest.api_version);
            let (manifest, mut found) = match compared {
                Ok((manifest, Some(found))) => (manifest, found),
                Ok(_) if wish.ignored => continue,
                Ok((manifest, None)) => {
                    all.push(Accepted::new(
                        object,
                        Err(Error(format!("it has been deleted; to agree, remove it from {}", manifest.origin))),
                    ));
                    continue;
                }
                // What the caller cannot compare is worth a word only if it is asked for, or known to differ.
                Err(error) => {
                    let mut drifted =
                        source.status.iter().flat_map(|status| &status.drift).flat_map(|drift| &drift.objects);
                    let matters = named.is_some()
                        || manifest.awaits.is_none()
                        || drifted.any(|it| ObjectId::from(&it.object) == id);
                    all.extend(matters.then(|| Accepted::new(object, Err(error))));
                    continue;
                }
            };
            let question = DiffRequest {
                manifest: &manifest,
                purpose: purpose(source),
                previous: None,
                autoscaled: false,
                mask: &mask,
            };
            let drift = if wish.ignored { diff(&agent, question).await?.map(|found| found.differences) } else { None };
            let is_meant =
                |it: &Difference| !it.is_mark() && !drift.iter().flatten().any(|other| other.path == it.path);
            found.differences.retain(is_meant);
            if found.differences.is_empty() {
                continue;
            }
            let after = self.agreeing(&strict_agent, question, &found, is_meant).await;
            let result = after.and_then(|after| desk.change(&manifest, &after));
            all.push(Accepted { fields: fields(&id, &found.differences, &mask), ..Accepted::new(object, result) });
        }
        desk.check().map(|()| all)
    }

    async fn lean(&self, id: &ObjectId, live: &Value) -> Result<Value> {
        self.tell(format!("Telling defaults from choices in {id}"));
        let resource = self.shared.discovery.catalog().resource(&id.kind, live["apiVersion"].as_str());
        Ok(strip_defaults(&self.shared.cluster, &*resource.ok_or_else(|| format!("{id} is not served"))?, id, live)
            .await?)
    }

    /// The manifest under which the server finds nothing that `is_meant` to differ.
    async fn agreeing(
        &self,
        agent: &Agent,
        question: DiffRequest<'_>,
        found: &Assessment,
        is_meant: impl Fn(&Difference) -> bool,
    ) -> Result<Value> {
        let (manifest, live) = (question.manifest, &found.live);
        if manifest.id.kind.is_secret() {
            return Err(Error(SECRET.to_owned()));
        }
        // A field of another API version has another name here, so all that the manifest lacks is taken for it.
        let is_foreign = |it: &Difference| it.live.is_some() && it.path.get(live).is_none();
        let (before, has_foreign) = (manifest.value(), found.differences.iter().any(is_foreign));
        let adds = has_foreign || found.differences.iter().any(|it| it.desired.is_none());
        let lean = if adds { self.lean(&manifest.id, live).await? } else { live.clone() };
        let mut after = accepted(&before, &found.differences, live, &lean);
        if has_foreign {
            let mut lacking = between(&after, &export(&manifest.id, &lean));
            lacking.retain(|it| it.live.is_none() && !it.path.to_string().starts_with("metadata"));
            after = accepted(&after, &lacking, live, &lean);
        }
        let purpose = if question.purpose == Purpose::Observe { Purpose::Observe } else { Purpose::Commit };
        let mut rest = Vec::new();
        for _ in 0..3 {
            // What was taken for a default, and is none under the new manifest, is spelt out.
            after = accepted(&after, &rest, live, live);
            let document = Document::new(&after, manifest.origin.clone());
            let mut next = Manifest::new(document, &manifest.id.namespace, &self.shared.key);
            next.generated.clone_from(&manifest.generated);
            let verdict =
                diff(agent, DiffRequest { manifest: &next, purpose, previous: Some(manifest), ..question }).await?;
            rest = verdict
                .into_iter()
                .flat_map(|found| found.differences)
                .filter(|it| is_meant(it) && !is_foreign(it))
                .collect();
            if rest.is_empty() {
                let leaks = between(&before, &after)
                    .iter()
                    .flat_map(|it| &it.desired)
                    .any(|value| holds_secret(value, question.mask));
                return if leaks {
                    Err(Error("the change holds a Secret's value; use a variable for it".to_owned()))
                } else {
                    Ok(after)
                };
            }
        }
        let paths = text::list(rest.iter().map(|it| it.path.show(question.mask, 100)), ", ", 300);
        Err(Error(format!("no manifest was found that gives the live {paths}; edit {} by hand", manifest.origin)))
    }

    async fn take_in(&self, id: &ObjectId, desk: &mut Desk<'_>, mask: &Mask) -> Result<Accepted> {
        let resource =
            self.shared.discovery.catalog().resource(&id.kind, None).ok_or_else(|| format!("{id} is not served"))?;
        let object = id.to_ref(&resource.api_version);
        let clean = async {
            (!id.kind.is_secret())
                .then_some(())
                .ok_or_else(|| "a Secret's values are never written in the clear; encrypt it with sops".to_owned())?;
            let live = self.shared.cluster.get(&resource, id).await?.ok_or_else(|| "it is gone".to_owned())?;
            self.living_owner(id, &live)
                .await?
                .map_or(Ok(()), |owner| Err(format!("it belongs to the GitSource {owner}")))?;
            Result::Ok(export(id, &self.lean(id, &live).await?))
        };
        Ok(match clean.await.map(|clean| (masked(id, clean.clone(), mask), clean)) {
            Ok((shown, clean)) => {
                let result = if shown == clean {
                    desk.add(id, clean)
                } else {
                    Err(Error("it holds a Secret's value; use a variable for that".to_owned()))
                };
                Accepted { manifest: Some(shown), ..Accepted::new(object, result) }
            }
            Err(error) => Accepted::new(object, Err(error)),
        })
    }
}
