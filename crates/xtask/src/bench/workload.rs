//! The objects that are synced: for each app a Deployment, a headless Service and a ConfigMap, in one file.

use mooring_tests::Repository;
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(super) struct Workload {
    /// The folder of its files, and the start of its namespaces' names.
    pub(super) name: &'static str,
    pub(super) namespaces: usize,
    pub(super) apps: usize,
}

/// An object with its path in the API.
pub(super) struct Object {
    pub(super) path: String,
    pub(super) body: Value,
}

impl Object {
    /// An object in `namespace`, with these `fields` besides its head.
    pub(super) fn new(kind: &str, namespace: &str, name: &str, mut fields: Value) -> Self {
        let (root, version) = if kind == "Deployment" { ("apis", "apps/v1") } else { ("api", "v1") };
        (fields["apiVersion"], fields["kind"]) = (version.into(), kind.into());
        fields["metadata"] = json!({"namespace": namespace, "name": name, "labels": {"app.kubernetes.io/name": name}});
        Self { path: format!("/{root}/{version}/namespaces/{namespace}/{}s/{name}", kind.to_lowercase()), body: fields }
    }
}

/// 1 KiB that differs with `seed`, and compresses no better than real settings do.
pub(super) fn kibibyte(seed: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..32).map(|line| format!("setting_{line:02}={:020x}\n", random.u128(..1 << 80))).collect()
}

/// Block YAML, as people write it.
pub(super) fn yaml<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    Vec::from_iter(objects.into_iter().map(|object| mooring_render::to_yaml(&object.body))).join("---\n")
}

impl Workload {
    /// About this many objects, of which one in a hundred is a Namespace.
    pub(super) fn of(name: &'static str, objects: usize) -> Self {
        let namespaces = objects.div_ceil(100);
        Self { name, namespaces, apps: (objects - namespaces).div_ceil(3) }
    }

    pub(super) fn len(self) -> usize {
        self.namespaces + 3 * self.apps
    }

    pub(super) fn namespace(self, app: usize) -> String {
        format!("{}-{}", self.name, app % self.namespaces)
    }

    pub(super) fn namespace_objects(self) -> Vec<Object> {
        let object = |name: String| Object {
            path: format!("/api/v1/namespaces/{name}"),
            body: json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        };
        (0..self.namespaces).map(|index| object(self.namespace(index))).collect()
    }

    /// The ConfigMap, which alone differs with `release`, the Service and the Deployment.
    pub(super) fn app(self, app: usize, release: usize) -> [Object; 3] {
        let (namespace, name) = (self.namespace(app), format!("app-{app}"));
        let labels = json!({"app.kubernetes.io/name": name});
        let container = json!({
            "name": "app",
            "image": "example.com/app:1.0",
            "ports": [{"name": "http", "containerPort": 8080}],
            "envFrom": [{"configMapRef": {"name": name}}],
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        });
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        [
            ("ConfigMap", json!({"data": {"release": release.to_string(), "settings": kibibyte(app)}})),
            (
                "Service",
                json!({"spec": {"clusterIP": "None", "selector": labels, "ports": [{"name": "http", "port": 80}]}}),
            ),
            ("Deployment", json!({"spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}})),
        ]
        .map(|(kind, fields)| Object::new(kind, &namespace, &name, fields))
    }

    pub(super) fn app_objects(self) -> Vec<Object> {
        (0..self.apps).flat_map(|app| self.app(app, 0)).collect()
    }

    pub(super) fn write_app(self, repository: &Repository, app: usize, release: usize) {
        repository.write(&format!("{}/app-{app}.yaml", self.name), yaml(&self.app(app, release)));
    }

    /// Commits all its files, and returns the commit's id.
    pub(super) fn commit(self, repository: &Repository) -> String {
        (0..self.apps).for_each(|app| self.write_app(repository, app, 0));
        repository.write(&format!("{}/0-namespaces.yaml", self.name), yaml(&self.namespace_objects()));
        pack(repository)
    }
}

/// Commits, and packs the repository as a Git server keeps it.
pub(super) fn pack(repository: &Repository) -> String {
    let revision = repository.commit();
    repository.git("repack -adq");
    revision
}
