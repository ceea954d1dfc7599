//! One GitSource, its repository and its namespace.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Repository, Request, World, eventually, tools, until};

/// A GitSource, whether it has been created yet or not.
pub struct Source<'a> {
    /// Where it is.
    pub world: &'a World,
    /// Its repository.
    pub repository: Arc<Repository>,
    /// Its name, and that of its default namespace.
    pub name: String,
    pub(crate) home: String,
}

/// A GitSource's status.
pub struct Status(pub Value);

impl Status {
    fn condition(&self, type_: &str) -> &Value {
        self.0["conditions"].as_array().into_iter().flatten().find(|c| c["type"] == type_).unwrap_or(&Value::Null)
    }

    /// Whether a condition has this status, or this reason.
    pub fn is(&self, type_: &str, state: &str) -> bool {
        self.condition(type_)["status"] == state || self.condition(type_)["reason"] == state
    }

    /// A condition's message.
    pub fn message(&self, type_: &str) -> &str {
        self.condition(type_)["message"].as_str().unwrap_or_default()
    }

    /// The names of the objects in a list, such as `/pendingDeletions`.
    pub fn names(&self, pointer: &str) -> Vec<&str> {
        self.0
            .pointer(pointer)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(|object| object["name"].as_str())
            .collect()
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut rest, types) = (self.0.clone(), ["Fetched", "Synced", "Healthy", "Drifted"]);
        rest.as_object_mut().map(|fields| fields.remove("conditions"));
        for type_ in types {
            writeln!(f, "{type_}: {} {}", self.condition(type_)["reason"], self.message(type_))?;
        }
        write!(f, "{rest}")
    }
}

impl<'a> Source<'a> {
    pub(crate) fn new(world: &'a World, home: &str, name: &str) -> Self {
        if world.plane.api.get(&format!("/api/v1/namespaces/{name}")).is_null() {
            world.plane.api.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        }
        Self::named(world, home, name, Arc::default())
    }

    pub(crate) fn named(world: &'a World, home: &str, name: &str, repository: Arc<Repository>) -> Self {
        Self { world, repository, name: name.to_owned(), home: home.to_owned() }
    }

    /// The GitSource's path in the API.
    pub fn path(&self) -> String {
        format!("/apis/mooring.dev/v1alpha1/namespaces/{}/gitsources/{}", self.home, self.name)
    }

    /// Lets the `default` account of the source's namespace do anything there.
    pub fn as_admin(self) -> Self {
        self.kubectl(&format!(
            "create rolebinding admin --clusterrole=cluster-admin --serviceaccount={}:default",
            self.name
        ));
        self
    }

    /// Creates or replaces a Secret beside the GitSource.
    pub fn put_secret(&self, name: &str, entries: Value) -> &Self {
        let (api, secrets) = (&self.world.plane.api, format!("/api/v1/namespaces/{}/secrets", self.home));
        let secret = json!({"metadata": {"name": name}, "stringData": entries});
        if api.send("PUT", &format!("{secrets}/{name}"), "application/json", &secret).is_err() {
            api.create(&secrets, &secret);
        }
        self
    }

    /// Creates the GitSource with these fields in its spec. It polls every second, unless they say otherwise.
    pub fn create(&self, fields: Value) -> &Self {
        let mut spec = json!({"url": self.repository.url(), "interval": "1s", "defaultNamespace": self.name});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let object = json!({"apiVersion": "mooring.dev/v1alpha1", "kind": "GitSource", "metadata": {"name": self.name}, "spec": spec});
        self.world.plane.api.create(self.path().rsplit_once('/').unwrap().0, &object);
        self
    }

    /// Commits `manifests` as `app.yaml`, creates the GitSource, and waits until it is synced.
    #[track_caller]
    pub fn start(self, manifests: &str, fields: Value) -> Self {
        let revision = self.push(manifests);
        self.create(fields).synced(&revision);
        self
    }

    /// Commits `manifests` as `app.yaml`, and returns the commit's id.
    pub fn push(&self, manifests: &str) -> String {
        self.repository.write("app.yaml", manifests).commit()
    }

    /// Changes fields of the spec.
    pub fn set(&self, fields: Value) -> &Self {
        self.world.plane.api.merge(&self.path(), "kubectl-patch", &json!({"spec": fields})).unwrap();
        self
    }

    /// Sets the annotation `mooring.dev/<name>` on the GitSource.
    pub fn annotate(&self, name: &str, value: &str) -> &Self {
        let patch = json!({"metadata": {"annotations": {format!("mooring.dev/{name}"): value}}});
        self.world.plane.api.merge(&self.path(), "kubectl-annotate", &patch).unwrap();
        self
    }

    /// Removes the annotation `mooring.dev/<name>` from the GitSource.
    pub fn unannotate(&self, name: &str) -> &Self {
        let patch = json!({"metadata": {"annotations": {format!("mooring.dev/{name}"): null}}});
        self.world.plane.api.merge(&self.path(), "kubectl-annotate", &patch).unwrap();
        self
    }

    /// Deletes the GitSource, and waits until it is gone.
    #[track_caller]
    pub fn delete(&self) {
        self.world.plane.api.delete(&self.path());
        until("the GitSource to go", || self.world.plane.api.get(&self.path()), Value::is_null);
    }

    /// Waits for a status that is about the present spec, and that `wanted` accepts.
    #[track_caller]
    pub fn wait(&self, what: &str, wanted: impl Fn(&Status) -> bool) -> Status {
        eventually(what, || {
            let mut object = self.world.plane.api.get(&self.path());
            let status = Status(object["status"].take());
            let is_current = !status.0.is_null() && status.0["observedGeneration"] == object["metadata"]["generation"];
            if is_current && wanted(&status) { Ok(status) } else { Err(format!("{status:?}")) }
        })
    }

    /// Waits until a condition has this status, or this reason.
    #[track_caller]
    pub fn reaches(&self, type_: &str, state: &str) -> Status {
        self.wait(&format!("{type_} to be {state}"), |status| status.is(type_, state))
    }

    /// Waits until this commit is synced.
    #[track_caller]
    pub fn synced(&self, revision: &str) -> Status {
        self.wait(&format!("{revision} to be synced"), |status| {
            status.0["syncedRevision"] == revision && status.is("Synced", "True")
        })
    }

    /// Waits until this commit is fetched and `Synced` has this reason.
    #[track_caller]
    pub fn stops_at(&self, revision: &str, reason: &str) -> Status {
        self.wait(&format!("{reason} at {revision}"), |status| {
            status.0["fetchedRevision"] == revision && status.is("Synced", reason)
        })
    }

    /// Waits until status records at least this many corrections, and no drift.
    #[track_caller]
    pub fn corrected(&self, count: usize) -> Status {
        self.wait("a correction", |status| {
            status.names("/drift/corrected").len() >= count && status.is("Drifted", "False")
        })
    }

    /// Requests a sync, and waits until it is done. Whatever the operator was going to do has then been done.
    #[track_caller]
    pub fn sync(&self) -> Status {
        let token = fastrand::u64(..).to_string();
        self.annotate("sync-requested", &token)
            .wait("the requested sync", |status| status.0["lastHandledSync"] == token)
    }

    /// Runs kubectl in the source's namespace.
    pub fn kubectl(&self, arguments: &str) -> String {
        self.kubectl_with(arguments, "")
    }

    /// The same, with `input`.
    pub fn kubectl_with(&self, arguments: &str, input: &str) -> String {
        tools::output(
            self.world.plane.command("kubectl").args(["-n", &self.name]).args(arguments.split_whitespace()),
            input,
        )
    }

    /// The API path of `resource`, such as `configmaps/a`, in the source's namespace.
    pub fn path_of(&self, resource: &str) -> String {
        let group = match resource.split('/').next().unwrap() {
            "deployments" | "statefulsets" | "replicasets" => "apis/apps/v1",
            "jobs" => "apis/batch/v1",
            _ => "api/v1",
        };
        format!("/{group}/namespaces/{}/{resource}", self.name)
    }

    /// An object in the source's namespace; null if there is none.
    pub fn get(&self, resource: &str) -> Value {
        self.world.plane.api.get(&self.path_of(resource))
    }

    /// Whether an object is there, and not being deleted.
    pub fn has(&self, resource: &str) -> bool {
        let object = self.get(resource);
        !object.is_null() && object["metadata"]["deletionTimestamp"].is_null()
    }

    /// Changes an object in the source's namespace by a merge patch, as `manager`.
    #[track_caller]
    pub fn edit(&self, resource: &str, manager: &str, patch: Value) -> Value {
        self.world.plane.api.merge(&self.path_of(resource), manager, &patch).unwrap()
    }

    /// Waits for Pods with the image `pending:<tag>`, and has the stand-in node play them as `image` instead.
    #[track_caller]
    pub fn play(&self, tag: &str, image: &str) {
        let (api, pods) = (&self.world.plane.api, self.path_of("pods"));
        let is_held = |pod: &Value| pod["spec"]["containers"][0]["image"] == format!("pending:{tag}");
        let patch = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": image}]);
        for pod in until(
            &format!("Pods of pending:{tag}"),
            || Vec::from_iter(api.list(&pods).into_iter().filter(is_held)),
            |held| !held.is_empty(),
        ) {
            let path = format!("{pods}/{}", pod["metadata"]["name"].as_str().unwrap());
            api.send("PATCH", &path, "application/json-patch+json", &patch).unwrap();
        }
    }

    /// Waits until the message of `Synced` has these words.
    #[track_caller]
    pub fn says(&self, words: &str) -> Status {
        self.wait(words, |status| status.message("Synced").contains(words))
    }

    /// Waits until this commit is synced, and on record as healthy.
    #[track_caller]
    pub fn healthy_at(&self, revision: &str) -> Status {
        self.wait(&format!("{revision} to be healthy"), |status| {
            status.0["syncedRevision"] == revision
                && status.is("Ready", "True")
                && status.0["history"][0]["result"] == "Healthy"
        })
    }

    /// All that the operator has stored in the source's namespace, in order, such as `patch jobs/a`.
    pub fn writes(&self) -> Vec<String> {
        let inside = format!("/namespaces/{}/", self.name);
        let tell = |request: Request| {
            Some((format!("{} {}", request.verb, request.uri.split('?').next()?.split_once(&inside)?.1), request.code))
        };
        // A write that lost a race stored nothing, and is sent again.
        let is_stored = |request: &Request| request.is_write() && ![404, 409].contains(&request.code);
        let writes: Vec<_> = self.world.plane.requests().into_iter().filter(is_stored).filter_map(tell).collect();
        // One that a kill has cut off may or may not have been stored. If not, it is the next to be sent.
        let is_sent_again =
            |at: usize| writes[at].1 >= 499 && writes.get(at + 1).is_some_and(|next| next.0 == writes[at].0);
        (0..writes.len()).filter(|at| !is_sent_again(*at)).map(|at| writes[at].0.clone()).collect()
    }

    /// The UID of an object in the source's namespace.
    pub fn uid(&self, resource: &str) -> Value {
        self.get(resource)["metadata"]["uid"].take()
    }

    /// The GitSource's Events, oldest first, each as `reason: message`.
    pub fn events(&self) -> Vec<String> {
        let events = self.world.plane.api.list(&format!(
            "/api/v1/namespaces/{}/events?fieldSelector=involvedObject.name%3D{}",
            self.home, self.name
        ));
        events
            .iter()
            .map(|event| format!("{}: {}", event["reason"].as_str().unwrap(), event["message"].as_str().unwrap()))
            .collect()
    }

    /// Waits for an Event with this reason, and returns the latest.
    #[track_caller]
    pub fn event(&self, reason: &str) -> String {
        let wanted = |event: &String| event.starts_with(&format!("{reason}: "));
        until(&format!("an Event {reason}"), || self.events(), |events| events.iter().any(wanted))
            .into_iter()
            .rfind(wanted)
            .unwrap()
    }

    /// The value of the source's first series that starts with `name` and has all of `labels`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let source = format!("source=\"{}\"", self.name);
        let is_it = |line: &&str| {
            line.starts_with(&format!("{name}{{")) && line.contains(&source) && labels.iter().all(|l| line.contains(l))
        };
        self.world.operator.metrics().lines().find(is_it)?.rsplit(' ').next()?.parse().ok()
    }

    /// The operator's requests about objects in the source's namespace while `action` runs.
    pub fn requests_during(&self, action: impl FnOnce()) -> Vec<Request> {
        let inside = format!("/namespaces/{}/", self.name);
        self.world.requests_during(action).into_iter().filter(|request| request.uri.contains(&inside)).collect()
    }

    /// The writes among them.
    pub fn writes_during(&self, action: impl FnOnce()) -> Vec<Request> {
        self.requests_during(action).into_iter().filter(Request::is_write).collect()
    }

    /// Waits until the operator has asked Git this many more times.
    #[track_caller]
    pub fn polls(&self, count: usize) {
        let before = self.repository.requests().len();
        until("polls", || self.repository.requests().len(), |now| *now >= before + count);
    }
}

impl Drop for Source<'_> {
    /// Keeps a finished test's source from polling on in the shared world.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.world.operator.log();
            log.lines()
                .filter(|line| line.contains(&self.name) || line.contains("panicked"))
                .for_each(|line| eprintln!("{line}"));
        }
        let _ = self.world.plane.api.merge(&self.path(), "kubectl-patch", &json!({"spec": {"suspend": true}}));
    }
}
