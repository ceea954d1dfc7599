//! Answering one AdmissionReview. It has whole objects, also Secrets, so nothing of it is logged or kept but hashes.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use mooring_api::{GitSource, Mode, names};
use mooring_core::attribution::{Write, is_moorings};
use mooring_core::drift::{Hold, IgnoreRules, will_be_drift};
use mooring_core::id::{GroupKind, ObjectId, SourceId};
use mooring_core::object::Object;
use serde_json::{Value, json};

use super::registration::{PROBE_ANSWER, PROBE_LABEL};
use crate::context::Context;

/// How long a review may wait for the API server. The write goes ahead without a name or a warning after that.
const PATIENCE: Duration = Duration::from_millis(600);
/// The most steps that a source's ignore rules may take on the object.
const IGNORE_STEPS: usize = 2_000_000;

pub(super) async fn answer(context: &Arc<Context>, mut review: Value) -> Value {
    let request = review.get_mut("request").map(Value::take).unwrap_or_default();
    let uid = request["uid"].clone();
    let warning = if request["dryRun"] == true {
        request["object"].label(PROBE_LABEL).map(|_| PROBE_ANSWER.to_owned())
    } else {
        tokio::time::timeout(PATIENCE, witness(context, request)).await.ok().flatten()
    };
    let response = json!({"uid": uid, "allowed": true, "warnings": Vec::from_iter(warning)});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// Takes note of the request, and returns the warning for its sender.
async fn witness(context: &Arc<Context>, mut request: Value) -> Option<String> {
    let log = context.writes.as_ref()?;
    if is_moorings(&request["options"]) {
        return None;
    }
    let (id, old, new) = objects(context, &mut request).await?;
    let shared = &context.shared;
    let owner = shared.key.owner(&id, if old.is_null() { &new } else { &old });
    if owner.is_none() && !id.kind.is_git_source() {
        return None;
    }
    let manager = request["options"]["fieldManager"].as_str().filter(|manager| !manager.is_empty());
    let write = Write::of(request.text("/userInfo/username"), manager, (&old, &new), &shared.key, Timestamp::now())?;
    let is_named_person = log.machine_users().is_person(&write.user, write.manager.as_deref());
    let is_person = is_named_person || write.manager.as_ref().is_some_and(|manager| shared.people.include(manager));
    let people = shared.people.with_witnessed(Vec::from_iter(write.manager.clone().filter(|_| is_named_person)));
    let declaration = owner.as_ref().and_then(|owner| shared.peers.of(owner));
    let declared = declaration.as_ref().map(|it| it.all.iter().find_map(|render| render.manifests.get(&id)));
    let manifest = declared.flatten().map(|manifest| manifest.value()).unwrap_or_default();
    let is_drift = |ignore: &IgnoreRules| will_be_drift(&id, &manifest, (&old, &new), &people, ignore);
    let may_be_drift = is_drift(&IgnoreRules::default());
    // Controllers add to objects all the time, and no name will be asked for.
    if is_person || may_be_drift || id.kind.is_git_source() {
        let itself = id.kind.is_git_source().then(|| SourceId::new(&id.namespace, &id.name));
        let is_local = [&owner, &itself].into_iter().flatten().all(|source| shared.peers.of(source).is_some());
        log.add(context, &id, write, is_local).await;
    }

    // `kubectl scale` and `kubectl delete` name no tool, so it may be a person's.
    let owner = owner.filter(|_| may_be_drift && (is_person || manager.is_none()))?;
    let source = source(context, &owner).await?;
    let now = Timestamp::now();
    let is_held = |until: Option<&str>| Hold::parse(until).end(now).is_some();
    let is_enforced = source.spec.mode == Mode::Enforce
        && !source.spec.suspend
        && source.metadata.deletion_timestamp.is_none()
        && !is_held(source.annotations().get(names::HOLD_UNTIL).map(String::as_str))
        && !is_held(new.annotation(names::HOLD_UNTIL))
        && !matches!(declared, Some(None));
    let ignore = IgnoreRules::new(&source.spec.ignore).ok().filter(|_| is_enforced)?;
    let is_affordable = [&old, &new].iter().all(|object| ignore.take_at_most(IGNORE_STEPS, &id, object));
    (ignore.is_empty() || is_affordable && is_drift(&ignore)).then(|| {
        let object =
            if new.is_null() { String::new() } else { format!(" {}/{}", id.kind.kind.to_lowercase(), id.name) };
        format!(
            "Mooring will put this back, as the GitSource {owner} enforces Git. To keep it for a while, first run: \
             mooring hold {owner}{object} --for 1h"
        )
    })
}

/// The object that the request is about, before and after it. A null stands for none.
async fn objects(context: &Context, request: &mut Value) -> Option<(ObjectId, Value, Value)> {
    let (old, new) = (request.get_mut("oldObject").map(Value::take), request.get_mut("object").map(Value::take));
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    let named = if old.is_null() { &new } else { &old };
    let (namespace, name) = (named.namespace(), named.name());
    if request["subResource"] != "scale" {
        let kind = GroupKind::new(request.text("/kind/group"), request.text("/kind/kind"));
        return Some((ObjectId::new(kind, namespace, name), old, new));
    }
    // A Scale has neither the labels nor the kind of its workload.
    let (group, plural) = (request.text("/resource/group"), request.text("/resource/resource"));
    let wanted = if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") };
    let discovery = &context.shared.discovery;
    let catalog = if discovery.catalog().is_empty() { discovery.refresh().await.ok()? } else { discovery.catalog() };
    let resource = catalog.watchable().find(|resource| resource.qualified_name() == wanted)?;
    let id = ObjectId::new(resource.kind.clone(), namespace, name);
    let workload = context.unfenced.get(resource, &id).await.ok()??;
    let mut scaled = workload.clone();
    *scaled.pointer_mut("/spec/replicas")? = new["spec"]["replicas"].as_u64().unwrap_or_default().into();
    // Only the API server's own record names the tool.
    scaled["metadata"]["managedFields"].take();
    Some((id, workload, scaled))
}

/// A replica that stands by has no cache of GitSources.
async fn source(context: &Context, id: &SourceId) -> Option<Arc<GitSource>> {
    if let Some(cached) = context.sources.get(id) {
        return Some(cached);
    }
    let object = context.unfenced.get(&context.shared.git_sources, &context.shared.object_id(id)).await.ok()??;
    serde_json::from_value(object).ok().map(Arc::new)
}
