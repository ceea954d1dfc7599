//! The ValidatingWebhookConfiguration. It covers other people's writes only while the API server reaches the webhook.

use std::sync::Arc;
use std::time::Duration;

use mooring_api::names;
use mooring_cluster::{ApiError, Resource, Run, with_warnings};
use mooring_core::id::ObjectId;
use mooring_core::mask::Mask;
use mooring_core::object::Object;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Identity;
use crate::context::Context;
use crate::{backoff, lease};

/// The label of the Lease whose dry run shows whether the webhook is reached, and the warning that it then gets.
pub(super) const PROBE_LABEL: &str = "mooring.dev/admission-probe";
pub(super) const PROBE_ANSWER: &str = "Mooring's admission webhook was reached";
const DIGEST: &str = "mooring.dev/webhooks-digest";
/// The API server takes a moment to load a registration, and a Service to list a new Pod.
const PROBES: u32 = 7;
const FIRST_PROBE_PAUSE: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Drift that no request explains leads to a probe, but no more often than this.
const BETWEEN_PROBES: Duration = Duration::from_secs(10);

/// Requests of Mooring and of the control plane. Mooring deletes only with both preconditions.
const IS_OTHER_WRITER: &str = "!['system:kube-', 'system:node:', 'system:apiserver', 'system:serviceaccount:kube-system:']\
    .exists(prefix, request.userInfo.username.startsWith(prefix)) \
    && !(has(request.options.fieldManager) && request.options.fieldManager == 'mooring') \
    && !(has(request.options.preconditions) && has(request.options.preconditions.uid) \
    && has(request.options.preconditions.resourceVersion))";
/// A change of the spec, an approval or a pin.
const IS_RECORDED_IN_HISTORY: &str = "object.spec != oldObject.spec || ['mooring.dev/approved', 'mooring.dev/pinned'].exists(name, \
    has(object.metadata.annotations) && name in object.metadata.annotations \
    && !(has(oldObject.metadata.annotations) && name in oldObject.metadata.annotations \
    && oldObject.metadata.annotations[name] == object.metadata.annotations[name]))";

fn resource() -> Arc<Resource> {
    let kind = "ValidatingWebhookConfiguration";
    Resource::well_known("admissionregistration.k8s.io/v1", kind, "validatingwebhookconfigurations")
}

fn id(context: &Context) -> ObjectId {
    ObjectId::new(resource().kind.clone(), "", &format!("mooring-admission-{}", context.shared.namespace))
}

/// The webhook for the probe, and then those for people's writes. `namespaces` has the empty name for all.
fn webhooks(identity: &Identity, namespaces: &[String]) -> [Value; 4] {
    let has_label = |name| json!({"matchExpressions": [{"key": name, "operator": "Exists"}]});
    let webhook = |name: &str, (group, resource): (&str, &str), operations: &[&str], conditions: &[&str], selector| {
        let is_limited = namespaces.iter().any(|namespace| !namespace.is_empty());
        let listed = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
        let condition = |(index, expression)| json!({"name": format!("condition-{index}"), "expression": expression});
        json!({
            "name": format!("{name}.admission.mooring.dev"),
            "clientConfig": identity.client_config(),
            "rules": [{"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": operations}],
            "objectSelector": selector,
            "namespaceSelector": {"matchExpressions": Vec::from_iter(is_limited.then_some(listed))},
            "matchConditions": Vec::from_iter(conditions.iter().enumerate().map(condition)),
            "failurePolicy": "Ignore",
            "timeoutSeconds": 1,
            "sideEffects": "NoneOnDryRun",
            "admissionReviewVersions": ["v1"],
        })
    };
    [
        webhook("probe", ("coordination.k8s.io", "leases"), &["CREATE"], &[], has_label(PROBE_LABEL)),
        webhook(
            "objects",
            ("*", "*"),
            &["CREATE", "UPDATE", "DELETE"],
            &[IS_OTHER_WRITER],
            has_label(names::SOURCE_LABEL),
        ),
        // A Scale does not have the labels of its workload.
        webhook("scale", ("*", "*/scale"), &["UPDATE"], &[IS_OTHER_WRITER], json!({})),
        webhook(
            "sources",
            (names::GROUP, "gitsources"),
            &["UPDATE"],
            &[IS_OTHER_WRITER, IS_RECORDED_IN_HISTORY],
            json!({}),
        ),
    ]
}

/// The API server fills in defaults, so this tells whether a registration is the wanted one.
fn digest(webhooks: &[Value]) -> String {
    blake3::hash(json!(webhooks).to_string().as_bytes()).to_hex().to_string()
}

/// A ClusterRole of the same name, as the chart has, becomes its owner. Uninstalling then removes it.
async fn apply(context: &Context, webhooks: &[Value]) -> Result<(), ApiError> {
    let (cluster, id) = (&context.shared.cluster, id(context));
    let roles = Resource::well_known("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
    let role = cluster.get(&roles, &ObjectId::new(roles.kind.clone(), "", &id.name)).await.ok().flatten();
    let owner = role
        .map(|it| json!({"apiVersion": roles.api_version, "kind": "ClusterRole", "name": id.name, "uid": it.uid()}));
    let metadata = json!({
        "name": id.name,
        "labels": {"app.kubernetes.io/name": "mooring"},
        "annotations": {DIGEST: digest(webhooks)},
        "ownerReferences": Vec::from_iter(owner),
    });
    let object =
        json!({"apiVersion": resource().api_version, "kind": id.kind.kind, "metadata": metadata, "webhooks": webhooks});
    cluster.apply(&resource(), &id, &object, Run::Real).await.map(drop)
}

async fn is_reached(context: &Context) -> Result<bool, ApiError> {
    let mut probe = lease::blank(&lease::id(&context.shared.namespace, "mooring-admission-probe"));
    probe["metadata"]["labels"][PROBE_LABEL] = "".into();
    for attempt in 0..PROBES {
        let resource = lease::resource();
        let (result, warnings) =
            with_warnings(&Mask::default(), context.shared.cluster.try_create(&resource, &probe)).await;
        result?;
        if warnings.iter().any(|warning| warning == PROBE_ANSWER) {
            return Ok(true);
        }
        sleep(FIRST_PROBE_PAUSE * (1 << attempt)).await;
    }
    Ok(false)
}

/// Returns true if the webhook is registered, and false if it is not since the API server does not reach it.
async fn register(context: &Context, identity: &Identity) -> Result<bool, ApiError> {
    let webhooks = webhooks(identity, &context.shared.cluster.namespaces());
    let stored = context.shared.cluster.get(&resource(), &id(context)).await?.unwrap_or_default();
    let has_this_address = stored["webhooks"][0]["clientConfig"] == identity.client_config();
    if !has_this_address {
        apply(context, &webhooks[..1]).await?;
    }
    if !is_reached(context).await? {
        remove(context).await?;
        return Ok(false);
    }
    let is_current =
        stored.annotation(DIGEST) == Some(&digest(&webhooks)) && stored.list("/webhooks").len() == webhooks.len();
    if !is_current {
        apply(context, &webhooks).await?;
    }
    Ok(true)
}

async fn remove(context: &Context) -> Result<(), ApiError> {
    let (cluster, id) = (&context.shared.cluster, id(context));
    let Some(stored) = cluster.get(&resource(), &id).await? else { return Ok(()) };
    cluster.delete(&resource(), &id, stored.uid(), stored.resource_version()).await
}

/// Removes the registration of an operator that used to run with the webhook.
pub(crate) async fn unregister(context: Arc<Context>) {
    for failures in 1.. {
        match remove(&context).await {
            Err(error) if error.reason() == mooring_api::Reason::ClusterUnavailable || error.is_conflict() => {
                sleep(backoff::pause(failures)).await;
            }
            // An operator that may not even read registrations has made none.
            _ => return,
        }
    }
}

/// Registers the webhook, and from then on removes and restores the registration as the webhook is reached or not.
pub(crate) async fn keep_registered(context: Arc<Context>, identity: Identity) {
    let Some(log) = &context.writes else { return };
    let mut mask = Mask::default();
    mask.add(identity.token());
    let url = identity.url().as_str();
    let mut retry = FIRST_RETRY;
    loop {
        let result = register(&context, &identity).await;
        let is_up = result.as_ref().is_ok_and(|is_registered| *is_registered);
        match result {
            Ok(true) if context.metrics.admission.get() == 1 => {}
            Ok(true) => tracing::info!(url, "the admission webhook is registered"),
            Ok(false) => tracing::warn!(
                url,
                "the API server cannot reach the admission webhook, so it is not registered and drift has no user's \
                 name; check --admission-url, and firewalls between the control plane and this Pod"
            ),
            Err(error) => tracing::warn!(cause = error.show(&mask), "cannot register the admission webhook"),
        }
        context.metrics.admission.set(is_up.into());
        if is_up {
            retry = FIRST_RETRY;
            sleep(BETWEEN_PROBES).await;
            let _ = tokio::time::timeout(context.audit_interval, log.unexplained.notified()).await;
        } else {
            sleep(backoff::spread(retry)).await;
            retry = (retry * 2).min(LONGEST_RETRY);
        }
    }
}
