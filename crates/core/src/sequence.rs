//! Waves and `depends-on`: which objects may be written now, and which deleted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::directives::{Directives, reference_to};
use crate::id::ObjectId;
use crate::manifest::{Manifest, Origin};
use crate::order::{Stage, defined_kind};
use crate::{cycle, text};

/// A part of a rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The hooks that come first.
    Before,
    /// The objects, and the hooks among them.
    #[default]
    During,
    /// The hooks that come last.
    After,
    /// The hooks that run only after another has failed.
    Failure,
}

/// Nothing is written before all that has a lower position is healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The part.
    pub part: Part,
    /// The wave within it.
    pub wave: i32,
}

impl Position {
    pub(crate) fn of(part: Part, manifest: &Manifest) -> Self {
        Self { part, wave: manifest.directives().wave.unwrap_or(0) }
    }
}

/// The order among the objects of one revision. It is free of cycles.
#[derive(Default)]
pub struct Sequence {
    /// Those that are not the default.
    positions: HashMap<ObjectId, Position>,
    needs: HashMap<ObjectId, Vec<ObjectId>>,
}

impl Sequence {
    /// Works out the order. The errors say where it cannot be kept.
    pub fn new(
        objects: &BTreeMap<ObjectId, Arc<Manifest>>,
        hooks: &[Arc<Manifest>],
    ) -> Result<Self, Vec<(Origin, String)>> {
        let mut placed: Vec<_> = objects.values().map(|object| (object, Position::of(Part::During, object))).collect();
        for manifest in hooks {
            let parts = manifest.directives().hook.iter().flat_map(|hook| &hook.moments).map(|(part, _)| *part);
            placed.extend(parts.min().map(|part| (manifest, Position::of(part, manifest))));
        }
        let mut sequence = Self::default();
        for (manifest, position) in &placed[..objects.len()] {
            sequence.place(&manifest.id, *position);
            manifest.directives().needs.iter().for_each(|need| sequence.add_need(&manifest.id, need));
        }
        if hooks.is_empty() && sequence.is_flat() {
            return Ok(sequence);
        }
        sequence.put_definitions_first(objects, &placed);
        let mut errors = Vec::new();
        for (index, (manifest, position)) in placed.iter().enumerate() {
            let position = if index < objects.len() { sequence.position(&manifest.id) } else { *position };
            let flaws = manifest
                .directives()
                .needs
                .iter()
                .filter_map(|need| sequence.flaw(&manifest.id, position, need, objects));
            errors.extend(flaws.map(|flaw| (manifest.origin.clone(), flaw)));
        }
        if let Some(cycle) = cycle::find(objects.keys(), |id| sequence.needs(id).iter().collect()) {
            let message = format!("these objects wait for each other: {}", text::list(cycle.iter(), " -> ", 1500));
            errors.extend(objects.get(cycle[0]).map(|first| (first.origin.clone(), message)));
        }
        if errors.is_empty() { Ok(sequence) } else { Err(errors) }
    }

    fn place(&mut self, id: &ObjectId, position: Position) {
        match position == Position::default() {
            true => self.positions.remove(id),
            false => self.positions.insert(id.clone(), position),
        };
    }

    fn add_need(&mut self, id: &ObjectId, need: &ObjectId) {
        self.needs.entry(id.clone()).or_default().push(need.clone());
    }

    /// A Namespace or CRD comes first of all unless it says otherwise, and never later than what it holds.
    fn put_definitions_first(
        &mut self,
        objects: &BTreeMap<ObjectId, Arc<Manifest>>,
        placed: &[(&Arc<Manifest>, Position)],
    ) {
        let first = placed.iter().map(|(_, position)| *position).min().unwrap_or_default();
        let (mut namespaces, mut kinds) = (HashMap::new(), HashMap::new());
        for manifest in objects.values().filter(|manifest| Stage::of(&manifest.id.kind) == Stage::Definitions) {
            if manifest.directives().wave.is_none() && manifest.directives().needs.is_empty() {
                self.place(&manifest.id, first);
            } else if manifest.id.kind.is_crd() {
                kinds.insert(defined_kind(&manifest.value()).0, manifest);
            } else {
                namespaces.insert(&manifest.id.name, manifest);
            }
        }
        for (inner, position) in placed {
            for definition in namespaces.get(&inner.id.namespace).into_iter().chain(kinds.get(&inner.id.kind)) {
                self.place(&definition.id, self.position(&definition.id).min(*position));
                if !definition.directives().needs.is_empty() {
                    self.add_need(&inner.id, &definition.id);
                }
            }
        }
    }

    fn flaw(
        &self,
        id: &ObjectId,
        position: Position,
        need: &ObjectId,
        objects: &BTreeMap<ObjectId, Arc<Manifest>>,
    ) -> Option<String> {
        if objects.contains_key(need) {
            return (self.position(need) > position).then(|| {
                format!("these objects wait for each other: {id} -> {need} -> {id}; the second is in a later wave")
            });
        }
        let alike = objects
            .keys()
            .find(|other| other.name == need.name && other.kind.kind.eq_ignore_ascii_case(&need.kind.kind));
        let advice = alike.map_or("for an object of another source, use spec.dependsOn".to_owned(), |other| {
            format!("is {} meant?", reference_to(other))
        });
        Some(format!("{id} depends on {}, which is not among the source's objects; {advice}", reference_to(need)))
    }

    /// Whether no object waits for another.
    pub fn is_flat(&self) -> bool {
        self.positions.is_empty() && self.needs.is_empty()
    }

    /// Where an object stands.
    pub fn position(&self, id: &ObjectId) -> Position {
        self.positions.get(id).copied().unwrap_or_default()
    }

    /// What an object depends on.
    pub fn needs(&self, id: &ObjectId) -> &[ObjectId] {
        self.needs.get(id).map_or(&[], Vec::as_slice)
    }

    /// The state of a rollout. `lacking` is the objects that are not both applied and healthy, and `hook` is where
    /// the next hook stands.
    pub fn gate(&self, lacking: HashSet<ObjectId>, hook: Option<Position>) -> Gate<'_> {
        let frontier = lacking.iter().map(|id| self.position(id)).chain(hook).min();
        Gate { sequence: self, lacking, frontier }
    }
}

/// What may be written at one moment of a rollout.
pub struct Gate<'a> {
    sequence: &'a Sequence,
    lacking: HashSet<ObjectId>,
    frontier: Option<Position>,
}

impl Gate<'_> {
    /// Whether something at `position` that depends on `needs` may go ahead.
    pub fn admits(&self, position: Position, needs: &[ObjectId]) -> bool {
        self.frontier.is_none_or(|frontier| position <= frontier)
            && !needs.iter().any(|need| self.lacking.contains(need))
    }

    /// Whether an object may be written.
    pub fn is_open(&self, id: &ObjectId) -> bool {
        self.admits(self.sequence.position(id), self.sequence.needs(id))
    }

    /// The objects that hold up `objects` and `hook`, and wait for nothing themselves.
    pub fn blockers<'b>(
        &self,
        objects: impl Iterator<Item = &'b ObjectId>,
        hook: Option<(Position, &[ObjectId])>,
    ) -> Vec<&ObjectId> {
        let (mut last, mut needed) = (None, HashSet::new());
        for (position, needs) in objects.map(|id| (self.sequence.position(id), self.sequence.needs(id))).chain(hook) {
            last = last.max(Some(position));
            needed.extend(needs);
        }
        let holds_up =
            |id: &&ObjectId| self.is_open(id) && (Some(self.sequence.position(id)) < last || needed.contains(id));
        let mut blockers: Vec<_> = self.lacking.iter().filter(holds_up).collect();
        blockers.sort();
        blockers
    }
}

/// An object that is to go, with what its live annotations say.
pub type Leaving<'a> = (&'a ObjectId, &'a Directives);

/// The indices of those of `doomed` that may be deleted together now, while `going` have yet to disappear.
pub fn deletable(doomed: &[Leaving], going: &[Leaving]) -> Vec<usize> {
    let wave =
        |(id, directives): &Leaving| (Stage::of(&id.kind) > Stage::Definitions).then(|| directives.wave.unwrap_or(0));
    let needed: HashSet<_> = doomed.iter().chain(going).flat_map(|(_, directives)| &directives.needs).collect();
    let top = doomed.iter().map(wave).max().flatten();
    // A Namespace or CRD goes after all else has been deleted, and then sees to the rest itself.
    if top.is_some() && going.iter().any(|other| wave(other) > top) {
        return Vec::new();
    }
    let due: Vec<_> = (0..doomed.len()).filter(|index| wave(&doomed[*index]) == top).collect();
    let mut free: Vec<_> = due.iter().copied().filter(|index| !needed.contains(doomed[*index].0)).collect();
    // Objects from different commits can depend on each other.
    if free.is_empty() && going.is_empty() {
        free = due;
    }
    let stage = |index: &usize| Stage::of(&doomed[*index].0.kind);
    let last = free.iter().map(stage).max();
    free.retain(|index| Some(stage(index)) == last);
    free
}

#[cfg(test)]
mod tests {
    use mooring_api::names;
    use serde_json::json;

    use super::*;
    use crate::manifest::tests::manifest;

    type Objects = BTreeMap<ObjectId, Arc<Manifest>>;

    fn object(kind: &str, name: &str, wave: Option<i32>, needs: &[&ObjectId]) -> Arc<Manifest> {
        let mut annotations =
            json!({names::DEPENDS_ON: Vec::from_iter(needs.iter().map(|id| reference_to(id))).join(",")});
        wave.into_iter().for_each(|wave| annotations[names::WAVE] = wave.to_string().into());
        let namespace = if kind == "Namespace" { "" } else { "shop" };
        Arc::new(manifest(
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace, "annotations": annotations}}),
        ))
    }

    fn by_id(objects: impl IntoIterator<Item = Arc<Manifest>>) -> Objects {
        objects.into_iter().map(|object| (object.id.clone(), object)).collect()
    }

    /// Objects in a Namespace, each of which depends only on earlier ones in no later wave.
    fn random(random: &mut fastrand::Rng) -> Objects {
        let mut objects = vec![object("Namespace", "shop", random.bool().then(|| random.i32(-2..3)), &[])];
        for index in 0..random.usize(1..14) {
            let wave = random.i32(-2..3);
            let earlier =
                objects[1..].iter().filter(|other| other.directives().wave <= Some(wave) && random.u8(..4) == 0);
            let needs: Vec<_> = earlier.map(|other| &other.id).collect();
            let kind = ["ConfigMap", "ServiceAccount", "Pod"][random.usize(..3)];
            objects.push(object(kind, &format!("o{index}"), Some(wave), &needs));
        }
        by_id(objects)
    }

    fn waits_for(later: &Manifest, earlier: &Manifest) -> bool {
        let ordinary = !later.id.kind.is_namespace() && !earlier.id.kind.is_namespace();
        later.directives().needs.contains(&earlier.id)
            || ordinary && earlier.directives().wave < later.directives().wave
    }

    #[test]
    fn whatever_becomes_healthy_when_nothing_is_written_early_or_held_without_cause() {
        for mut rng in (0..500).map(fastrand::Rng::with_seed) {
            let objects = random(&mut rng);
            let sequence = Sequence::new(&objects, &[]).unwrap();
            let (mut unwritten, mut ailing): (Vec<_>, Vec<&Arc<Manifest>>) = (objects.values().collect(), Vec::new());
            while !unwritten.is_empty() {
                let lacking: Vec<_> = unwritten.iter().chain(&ailing).copied().collect();
                let gate = sequence.gate(lacking.iter().map(|object| object.id.clone()).collect(), None);
                let namespace = lacking.iter().find(|object| object.id.kind.is_namespace());
                for object in unwritten.iter().filter(|object| !object.id.kind.is_namespace()) {
                    let must_wait = lacking.iter().any(|other| waits_for(object, other));
                    assert!(gate.is_open(&object.id) != must_wait || !gate.is_open(&object.id) && namespace.is_some());
                    assert!(!gate.is_open(&object.id) || namespace.is_none_or(|namespace| gate.is_open(&namespace.id)));
                }
                let open: Vec<_> = unwritten.extract_if(.., |object| gate.is_open(&object.id)).collect();
                if open.is_empty() {
                    let blockers = gate.blockers(unwritten.iter().map(|object| &object.id), None);
                    assert!(
                        !blockers.is_empty() && blockers.iter().all(|id| ailing.iter().any(|object| object.id == **id))
                    );
                    ailing.swap_remove(rng.usize(..ailing.len()));
                }
                ailing.extend(open);
            }
        }
    }

    #[test]
    fn whatever_disappears_when_deletions_go_the_other_way() {
        fn leaving<'a>(objects: &[&'a Arc<Manifest>]) -> Vec<Leaving<'a>> {
            objects.iter().map(|object| (&object.id, object.directives())).collect()
        }
        for mut rng in (0..500).map(fastrand::Rng::with_seed) {
            let objects = random(&mut rng);
            let (mut doomed, mut going): (Vec<_>, Vec<_>) = (objects.values().collect(), Vec::new());
            while !doomed.is_empty() {
                let batch = deletable(&leaving(&doomed), &leaving(&going));
                for object in batch.iter().map(|index| doomed[*index]) {
                    assert!(!doomed.iter().chain(&going).any(|other| waits_for(other, object)));
                    assert!(!object.id.kind.is_namespace() || doomed.len() == 1);
                }
                if batch.is_empty() {
                    going.swap_remove(rng.usize(..going.len()));
                }
                going.extend(batch.into_iter().rev().map(|index| doomed.remove(index)));
            }
        }
    }

    #[test]
    fn an_edge_that_closes_a_cycle_is_refused_with_both_ends() {
        for mut rng in (0..500).map(fastrand::Rng::with_seed) {
            let mut objects = random(&mut rng);
            let pairs = objects
                .values()
                .flat_map(|later| objects.values().map(move |earlier| (later.clone(), earlier.clone())));
            let pairs: Vec<_> = pairs.filter(|(later, earlier)| waits_for(later, earlier)).collect();
            let Some((later, earlier)) = rng.choice(pairs) else { continue };
            let closing = object(&earlier.id.kind.kind, &earlier.id.name, earlier.directives().wave, &[&later.id]);
            objects.insert(earlier.id.clone(), closing);
            let errors = Sequence::new(&objects, &[]).err().unwrap();
            let shown = format!("{} -> {}", earlier.id, later.id);
            assert!(errors.iter().any(|(_, message)| message.contains(&shown)), "{errors:?}");
        }
    }

    #[test]
    fn a_need_outside_the_source_is_refused_with_the_likely_spelling() {
        let misspelt = ObjectId::new(crate::id::GroupKind::new("", "configmap"), "", "a");
        let objects = by_id([object("ConfigMap", "a", None, &[]), object("Pod", "b", None, &[&misspelt])]);
        assert!(Sequence::new(&objects, &[]).err().unwrap()[0].1.ends_with("is /namespaces/shop/ConfigMap/a meant?"));
    }
}
