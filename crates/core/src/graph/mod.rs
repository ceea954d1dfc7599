//! How a source's objects hang together: which need which, the services that they make up, and their order.

mod outline;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use mooring_api::names;
pub use outline::Outline;

use crate::directives::reference_to;
use crate::id::ObjectId;
use crate::order::Stage;
use crate::sequence::Position;

/// The objects and the references among them.
#[derive(Debug, Default)]
pub struct Graph {
    /// The objects as they were given, and then those that are declared as needed and were not.
    pub nodes: Vec<Node>,
    /// In the order of `from`.
    pub edges: Vec<Edge>,
    /// Where each step of the order stands. The objects of one step are written together.
    pub steps: Vec<Position>,
}

/// One object.
#[derive(Debug)]
pub struct Node {
    /// Which.
    pub id: ObjectId,
    /// The service that it is part of, if that can be told.
    pub service: Option<String>,
    /// Its place in [`Graph::steps`].
    pub step: usize,
}

/// One object needs another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// The index of the one.
    pub from: usize,
    /// That of the other.
    pub to: usize,
    /// Whether `depends-on` says so. Otherwise a field refers to it, which has no effect on the order.
    pub declared: bool,
}

impl Graph {
    /// Relates the objects. References to others than these are left out, unless they are declared.
    pub fn new(mut objects: Vec<(ObjectId, Outline)>) -> Self {
        let known: HashSet<_> = objects.iter().map(|(id, _)| id).collect();
        let needs = objects.iter().flat_map(|(_, outline)| &outline.needs);
        let absent: BTreeSet<_> = needs.filter(|id| !known.contains(id)).cloned().collect();
        objects.extend(absent.into_iter().map(|id| (id, Outline::default())));

        let edges = edges(&objects);
        let (services, places) = (services(&objects, &edges), places(&objects, &edges));
        let steps = Vec::from_iter(BTreeSet::from_iter(&places));
        let node =
            |(((id, _), service), place)| Node { id, service, step: steps.partition_point(|other| *other < place) };
        let nodes = objects.into_iter().zip(services).zip(&places).map(node).collect();
        Self { nodes, edges, steps: steps.iter().map(|(position, ..)| *position).collect() }
    }

    fn declared_by(&self, node: usize) -> impl Iterator<Item = usize> {
        let own = self.edges[self.edges.partition_point(|edge| edge.from < node)..]
            .iter()
            .take_while(move |edge| edge.from == node);
        own.filter(|edge| edge.declared).map(|edge| edge.to)
    }

    /// The annotation that would declare a discovered edge, with what its object declares already; or why none can.
    pub fn declaration(&self, Edge { from, to, .. }: Edge) -> Result<String, &'static str> {
        if self.steps[self.nodes[to].step] > self.steps[self.nodes[from].step] {
            return Err("it is in a later wave");
        }
        let (mut todo, mut seen) = (vec![to], HashSet::new());
        while let Some(node) = todo.pop() {
            todo.extend(self.declared_by(node).filter(|next| seen.insert(*next)));
        }
        if seen.contains(&from) {
            return Err("the opposite is declared");
        }
        let references =
            Vec::from_iter(self.declared_by(from).chain([to]).map(|node| reference_to(&self.nodes[node].id)));
        Ok(format!("{}: {}", names::DEPENDS_ON, serde_json::Value::from(references.join(","))))
    }
}

fn edges(objects: &[(ObjectId, Outline)]) -> Vec<Edge> {
    let index: HashMap<_, _> = objects.iter().enumerate().map(|(index, (id, _))| (id, index)).collect();
    let mut by_label = HashMap::<_, Vec<_>>::new();
    for (index, (id, outline)) in objects.iter().enumerate() {
        outline.pods.iter().flatten().for_each(|label| by_label.entry((&id.namespace, label)).or_default().push(index));
    }
    let mut edges = BTreeMap::new();
    for (from, (id, Outline { needs, uses, selector, .. })) in objects.iter().enumerate() {
        let candidates =
            selector.iter().map(|label| by_label.get(&(&id.namespace, label)).map_or(&[][..], Vec::as_slice));
        let is_selected =
            |to: &&usize| selector.iter().all(|label| objects[**to].1.pods.iter().flatten().any(|own| own == label));
        let selected = candidates.min_by_key(|workloads| workloads.len()).into_iter().flatten().filter(is_selected);
        edges.extend(uses.iter().filter_map(|id| index.get(id)).chain(selected).map(|to| ((from, *to), false)));
        edges.extend(needs.iter().filter_map(|id| index.get(id)).map(|to| ((from, *to), true)));
    }
    edges
        .into_iter()
        .filter(|((from, to), _)| from != to)
        .map(|((from, to), declared)| Edge { from, to, declared })
        .collect()
}

/// Labels decide. A workload without any is a service of its own, and the rest go with their neighbours if those agree.
fn services(objects: &[(ObjectId, Outline)], edges: &[Edge]) -> Vec<Option<String>> {
    let own = |(id, outline): &(ObjectId, Outline)| {
        outline.service.clone().or_else(|| outline.pods.as_ref().map(|_| id.name.to_string()))
    };
    let mut services: Vec<_> = objects.iter().map(own).collect();
    // An Ingress is two steps from a workload, and its Secret three.
    for _ in 0..3 {
        let mut offers = BTreeMap::<_, BTreeSet<_>>::new();
        for (node, other) in
            edges.iter().filter(|edge| !edge.declared).flat_map(|edge| [(edge.from, edge.to), (edge.to, edge.from)])
        {
            if let (None, Some(service)) = (&services[node], &services[other]) {
                offers.entry(node).or_default().insert(service.clone());
            }
        }
        offers
            .into_iter()
            .filter(|(_, offers)| offers.len() == 1)
            .for_each(|(node, mut offers)| services[node] = offers.pop_first());
    }
    services
}

/// As a rollout goes: by waves, then after what is declared as needed, then by the stage of the kind.
fn places(objects: &[(ObjectId, Outline)], edges: &[Edge]) -> Vec<(Position, usize, Stage)> {
    let first = objects.iter().map(|(_, outline)| outline.position.unwrap_or_default()).min().unwrap_or_default();
    let place = |(id, outline): &(ObjectId, Outline)| {
        let comes_first = Stage::of(&id.kind) == Stage::Definitions && outline.needs.is_empty();
        (outline.position.unwrap_or(if comes_first { first } else { Position::default() }), 0, Stage::of(&id.kind))
    };
    let mut places: Vec<_> = objects.iter().map(place).collect();
    let depths =
        depths(objects.len(), edges.iter().filter(|edge| edge.declared && places[edge.from].0 == places[edge.to].0));
    places.iter_mut().zip(depths).for_each(|(place, depth)| place.1 = depth);
    places
}

/// For each of `count` nodes, the longest chain of others that it needs. No chain goes through a cycle.
pub fn depths<'a>(count: usize, edges: impl Iterator<Item = &'a Edge>) -> Vec<usize> {
    let (mut depths, mut waiting, mut dependents) = (vec![0; count], vec![0; count], vec![Vec::new(); count]);
    for edge in edges {
        waiting[edge.from] += 1;
        dependents[edge.to].push(edge.from);
    }
    let mut free: Vec<_> = (0..count).filter(|node| waiting[*node] == 0).collect();
    while let Some(node) = free.pop() {
        for &next in &dependents[node] {
            depths[next] = depths[next].max(depths[node] + 1);
            waiting[next] -= 1;
            free.extend((waiting[next] == 0).then_some(next));
        }
    }
    depths
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::id::GroupKind;

    fn object(kind: &str, name: &str, object: Value) -> (ObjectId, Outline) {
        let id = ObjectId::new(GroupKind::parse(kind), "n", name);
        (id.clone(), Outline::of(&id, &object))
    }

    fn workload(name: &str, metadata: Value, spec: Value) -> (ObjectId, Outline) {
        let template = json!({"metadata": {"labels": {"app": name, "tier": "a"}}, "spec": spec});
        object("Deployment.apps", name, json!({"metadata": metadata, "spec": {"template": template}}))
    }

    fn told(graph: &Graph) -> Vec<String> {
        let name = |node: usize| &graph.nodes[node].id.name;
        graph
            .edges
            .iter()
            .map(|edge| format!("{}{}{}", name(edge.from), if edge.declared { "=>" } else { "->" }, name(edge.to)))
            .collect()
    }

    #[test]
    fn references_are_discovered_and_make_up_services() {
        let web = json!({
            "serviceAccountName": "account",
            "containers": [{"envFrom": [{"configMapRef": {"name": "shared"}}, {"secretRef": {"name": "by-hand"}}]}],
            "initContainers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "login"}}}]}],
            "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}],
        });
        let api =
            json!({"containers": [], "volumes": [{"projected": {"sources": [{"configMap": {"name": "shared"}}]}}]});
        let ingress = json!({"spec": {"rules": [{"http": {"paths": [{"backend": {"service": {"name": "front"}}}]}}]}});
        let graph = Graph::new(vec![
            workload("web", json!({}), web),
            workload(
                "api",
                json!({"labels": {"app.kubernetes.io/name": "backend", "app.kubernetes.io/instance": "eu"}}),
                api,
            ),
            object("Service", "front", json!({"spec": {"selector": {"tier": "a", "app": "web"}}})),
            object("Ingress.networking.k8s.io", "door", ingress),
            object("ConfigMap", "shared", json!({})),
            object("Secret", "login", json!({})),
            object("PersistentVolumeClaim", "data", json!({})),
            object("ServiceAccount", "account", json!({})),
            object("Service", "external", json!({"spec": {}})),
        ]);
        assert_eq!(
            told(&graph),
            ["web->shared", "web->login", "web->data", "web->account", "api->shared", "front->web", "door->front"]
        );
        let services = Vec::from_iter(graph.nodes.iter().map(|node| node.service.as_deref().unwrap_or("")));
        assert_eq!(services, ["web", "backend (eu)", "web", "web", "", "web", "web", "web", ""]);
        assert_eq!(Vec::from_iter(graph.nodes.iter().map(|node| node.step)), [2, 2, 1, 2, 1, 1, 1, 0, 1]);
    }

    #[test]
    fn waves_and_declarations_decide_the_order_and_what_can_be_declared() {
        let annotated = |name: &str, value: &str| json!({"metadata": {"annotations": {name: value}}});
        let uses = |names: &[&str]| json!({"containers": [], "volumes": Vec::from_iter(names.iter().map(|name| json!({"configMap": {"name": name}})))});
        let graph = Graph::new(vec![
            workload(
                "web",
                annotated(names::DEPENDS_ON, "/namespaces/n/Secret/absent")["metadata"].take(),
                uses(&["a", "late", "after"]),
            ),
            object("ConfigMap", "a", json!({})),
            object("ConfigMap", "late", annotated(names::WAVE, "1")),
            object("ConfigMap", "after", annotated(names::DEPENDS_ON, "apps/namespaces/n/Deployment/web")),
        ]);
        assert_eq!(told(&graph), ["web->a", "web->late", "web->after", "web=>absent", "after=>web"]);
        assert_eq!(Vec::from_iter(graph.nodes.iter().map(|node| node.step)), [1, 0, 3, 2, 0]);
        let both = r#"config.kubernetes.io/depends-on: "/namespaces/n/Secret/absent,/namespaces/n/ConfigMap/a""#;
        let offers = [0, 1, 2].map(|edge| graph.declaration(graph.edges[edge]));
        assert_eq!(offers, [Ok(both.to_owned()), Err("it is in a later wave"), Err("the opposite is declared")]);
    }
}
