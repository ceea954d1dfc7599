//! What one live object says of its place among the others.

use serde_json::Value;

use crate::directives::Directives;
use crate::id::{GroupKind, ObjectId};
use crate::mask::Mask;
use crate::object::Object;
use crate::sequence::{Part, Position};

/// The fields beneath a Pod's spec that name another object, by their last steps.
const POD_REFERENCES: [(&str, &str, &str); 9] = [
    ("configMap", "name", "ConfigMap"),
    ("configMapKeyRef", "name", "ConfigMap"),
    ("configMapRef", "name", "ConfigMap"),
    ("imagePullSecrets", "name", "Secret"),
    ("persistentVolumeClaim", "claimName", "PersistentVolumeClaim"),
    ("secret", "name", "Secret"),
    ("secret", "secretName", "Secret"),
    ("secretKeyRef", "name", "Secret"),
    ("secretRef", "name", "Secret"),
];

/// The little of an object that a [`Graph`](super::Graph) needs.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub(super) service: Option<String>,
    /// `None` unless it names a wave, or is a hook.
    pub(super) position: Option<Position>,
    pub(super) needs: Vec<ObjectId>,
    pub(super) uses: Vec<ObjectId>,
    /// The labels of its Pods, if it has any.
    pub(super) pods: Option<Vec<(String, String)>>,
    pub(super) selector: Vec<(String, String)>,
}

fn pairs(map: &Value) -> Vec<(String, String)> {
    map.as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
        .collect()
}

fn service(object: &Value) -> Option<String> {
    let label = |name: &str| object.label(&format!("app.kubernetes.io/{name}")).filter(|text| !text.is_empty());
    match (label("name"), label("instance")) {
        (Some(name), Some(instance)) if name != instance => Some(format!("{name} ({instance})")),
        (name, instance) => name.or(instance).or(label("part-of")).map(Into::into),
    }
}

/// Calls `each` with every map beneath `value`, and the name of the field that it is in.
fn visit<'a>(field: &'a str, value: &'a Value, each: &mut impl FnMut(&str, &'a Value)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| visit(field, item, each)),
        Value::Object(fields) => {
            each(field, value);
            fields.iter().for_each(|(field, value)| visit(field, value, each));
        }
        _ => {}
    }
}

fn pod_template<'a>(id: &ObjectId, object: &'a Value) -> Option<&'a Value> {
    let templates =
        ["/spec/template", "/spec/jobTemplate/spec/template"].into_iter().filter_map(|pointer| object.pointer(pointer));
    templates.chain((id.kind.parts() == ("", "Pod")).then_some(object)).find(|pod| pod["spec"]["containers"].is_array())
}

impl Outline {
    /// Reads an object.
    pub fn of(id: &ObjectId, object: &Value) -> Self {
        let (template, mut uses) = (pod_template(id, object), Vec::new());
        let mut add = |kind, name: &Value| {
            uses.extend(name.as_str().map(|name| ObjectId::new(GroupKind::new("", kind), &id.namespace, name)))
        };
        if let Some(template) = template {
            add("ServiceAccount", &template["spec"]["serviceAccountName"]);
            visit("", &template["spec"], &mut |field, map| {
                POD_REFERENCES
                    .iter()
                    .filter(|(known, ..)| *known == field)
                    .for_each(|(_, name, kind)| add(kind, &map[name]));
            });
        } else if id.kind.parts() == ("networking.k8s.io", "Ingress") {
            visit("", &object["spec"], &mut |field, map| match field {
                "service" => add("Service", &map["name"]),
                "tls" => add("Secret", &map["secretName"]),
                _ => {}
            });
        }
        let Directives { wave, needs, hook, .. } = Directives::of(object).unwrap_or_default();
        let part = hook.and_then(|hook| hook.moments.iter().map(|(part, _)| *part).min());
        Self {
            service: service(object).or_else(|| service(template?)),
            position: (wave.is_some() || part.is_some())
                .then(|| Position { part: part.unwrap_or(Part::During), wave: wave.unwrap_or(0) }),
            needs,
            uses,
            pods: template.map(|template| pairs(&template["metadata"]["labels"])),
            selector: if id.kind.parts() == ("", "Service") { pairs(&object["spec"]["selector"]) } else { Vec::new() },
        }
    }

    /// True if one of its fields names this object.
    pub fn refers_to(&self, id: &ObjectId) -> bool {
        self.uses.contains(id)
    }

    /// Takes secret values out of what is shown of it.
    pub fn masked(self, mask: &Mask) -> Self {
        Self { service: self.service.map(|service| mask.show(&service, 200)), ..self }
    }
}
