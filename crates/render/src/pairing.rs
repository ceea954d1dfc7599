//! Matching the objects of several renders of one input, also where their names are random.

use std::collections::{HashMap, VecDeque};

use mooring_core::generated::{fill_placeholders, tie_certificates};
use mooring_core::hooks::{GENERATED, is_hook};
use mooring_core::manifest::Document;
use serde_json::Value;

use crate::collect::Rendered;
use crate::error::{Diagnostic, RenderError};

/// A Job's name has to fit into a label, and a CronJob's leaves room for those of its Jobs.
const NAME_LENGTH: usize = 52;
const SUFFIX_LENGTH: usize = 6;

/// The objects of the renders in which stand-ins replace the random functions and the clock.
pub(crate) struct FixedRenders {
    pub(crate) first: Vec<Document>,
    /// The same once more, which shows what still varies.
    pub(crate) again: Option<Vec<Document>>,
    /// At another time.
    pub(crate) later: Option<Vec<Document>>,
}

fn unmatched(document: &Document) -> Diagnostic {
    let message =
        format!("the {}'s name differs from one render to the next; give it a fixed one", document.id.kind.kind);
    Diagnostic::new(document.origin.clone(), message)
}

/// For each of `real`, the object of `other` with its name, or else the next of its kind from its file.
fn counterparts(real: &[Document], other: Vec<Document>) -> Vec<Option<Document>> {
    let mut by_name = HashMap::<_, VecDeque<_>>::new();
    for (index, document) in other.into_iter().enumerate() {
        by_name.entry((document.id.clone(), document.origin.clone())).or_default().push_back((index, document));
    }
    let mut take =
        |document: &Document| Some(by_name.get_mut(&(document.id.clone(), document.origin.clone()))?.pop_front()?.1);
    let mut found: Vec<_> = real.iter().map(&mut take).collect();
    let mut rest: Vec<_> = by_name.into_values().flatten().collect();
    rest.sort_by_key(|(index, _)| *index);
    let mut by_file = HashMap::<_, VecDeque<_>>::new();
    for (_, document) in rest {
        by_file.entry((document.id.kind.clone(), document.origin.clone())).or_default().push_back(document);
    }
    for (document, found) in real.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
        *found = by_file.get_mut(&(document.id.kind.clone(), document.origin.clone())).and_then(VecDeque::pop_front);
    }
    found
}

/// Charts put a random word at the end of a hook's name, to the same effect as `generateName`.
fn name_for_each_run(name: &str, index: usize) -> String {
    format!("{}-{GENERATED}{index}", name.rsplit_once('-').map_or("hook", |(stem, _)| stem))
}

/// Takes note of how a second render, with the chart's own functions, differs.
pub(crate) fn pair_with_second(first: &mut Rendered, second: Rendered) -> Result<(), RenderError> {
    let twins = counterparts(&first.documents, second.documents);
    let mut errors = Vec::new();
    for (index, (document, twin)) in first.documents.iter_mut().zip(twins).enumerate() {
        match twin {
            Some(twin) if twin.id == document.id => document.pair(twin),
            Some(twin) if is_hook(&document.value()) => {
                document.id.name = name_for_each_run(&document.id.name, index).into();
                document.pair(twin);
            }
            _ => errors.push(unmatched(document)),
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(RenderError(errors)) }
}

/// A name in place of a random one, from that in the fixed render. What cannot be changed in place gets a new one with
/// each release, as under Helm. `position` tells apart the objects that have one name there.
fn steady_name(fixed: &Document, position: usize, release: u32) -> String {
    let is_renewed = fixed.id.kind.is_job() || &*fixed.id.kind.kind == "Pod" || fixed.value()["immutable"] == true;
    let name = &fixed.id.name;
    let hash = blake3::hash(format!("{name} {position} {:?}", is_renewed.then_some(release)).as_bytes());
    let letters = String::from_iter(hash.as_bytes().iter().map(|byte| char::from(b'a' + byte % 26)));
    fill_placeholders(name, &letters).unwrap_or_else(|| {
        format!("{:.room$}-{letters:.SUFFIX_LENGTH$}", name, room = NAME_LENGTH - SUFFIX_LENGTH - 1).replace(".-", "-")
    })
}

fn replace_in(value: &mut Value, replacements: &[(String, String)]) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|value| replace_in(value, replacements)),
        Value::Array(items) => items.iter_mut().for_each(|value| replace_in(value, replacements)),
        Value::String(text) => replacements.iter().for_each(|(old, new)| *text = text.replace(old, new)),
        _ => {}
    }
}

/// `document` with other content.
fn rewritten(document: &Document, value: &Value) -> Document {
    let mut new = Document::new(value, document.origin.clone());
    new.id = document.id.clone();
    new.awaits.clone_from(&document.awaits);
    new
}

/// Gives the objects of one render these names, also where other objects refer to them.
fn rename(documents: &mut [Option<Document>], names: &HashMap<usize, String>) {
    let old_and_new =
        |(index, new): (&usize, &String)| Some((documents[*index].as_ref()?.id.name.to_string(), new.clone()));
    let mut replacements: Vec<_> = names.iter().filter_map(old_and_new).collect();
    replacements.sort_by(|one, other| other.cmp(one));
    // Each name goes through a mark first, since a new one may contain an old one.
    let mark = |number: usize| format!("\0{number}\0");
    let numbered = || replacements.iter().enumerate();
    let steps = numbered()
        .map(|(at, (old, _))| (old.clone(), mark(at)))
        .chain(numbered().map(|(at, (_, new))| (mark(at), new.clone())));
    let steps = Vec::from_iter(steps);
    for (index, document) in documents.iter_mut().enumerate().filter_map(|(index, it)| Some((index, it.as_mut()?))) {
        let mut value = document.value();
        replace_in(&mut value, &steps);
        if let Some(name) = names.get(&index) {
            document.id.name = name.as_str().into();
        }
        if value["metadata"]["name"].is_string() && !is_hook(&value) {
            value["metadata"]["name"] = (*document.id.name).into();
        }
        *document = rewritten(document, &value);
    }
}

fn tie(documents: &mut [Option<Document>], differs: &[bool]) {
    let mut changed: Vec<_> =
        documents.iter_mut().zip(differs).filter(|it| *it.1).filter_map(|it| it.0.as_mut()).collect();
    let mut values: Vec<_> = changed.iter().map(|document| document.value()).collect();
    tie_certificates(&mut values);
    changed.iter_mut().zip(&values).for_each(|(document, value)| **document = rewritten(document, value));
}

/// Takes note of how the fixed renders differ, and settles random names. Returns true if there are any.
pub(crate) fn pair_with_fixed(
    rendered: &mut Rendered,
    renders: FixedRenders,
    release: u32,
) -> Result<bool, RenderError> {
    let real = std::mem::take(&mut rendered.documents);
    let [mut fixed, mut again, mut later] =
        [Some(renders.first), renders.again, renders.later].map(|other| counterparts(&real, other.unwrap_or_default()));
    let (mut names, mut hook_names, mut errors) = (HashMap::new(), HashMap::new(), Vec::new());
    let mut positions = HashMap::<_, usize>::new();
    for (index, document) in real.iter().enumerate() {
        let differs =
            |other: &Option<Document>, from: &Document| other.as_ref().is_some_and(|other| other.id != from.id);
        match &fixed[index] {
            Some(twin) if twin.id == document.id && !differs(&later[index], twin) => {}
            Some(twin) if is_hook(&document.value()) => {
                drop(hook_names.insert(index, name_for_each_run(&twin.id.name, index)))
            }
            Some(twin) if !differs(&again[index], twin) && twin.id.namespace == document.id.namespace => {
                let position = positions.entry(twin.id.clone()).or_default();
                names.insert(index, steady_name(twin, *position, release));
                *position += 1;
            }
            _ => errors.push(unmatched(document)),
        }
    }
    if !errors.is_empty() {
        return Err(RenderError(errors));
    }
    let differs =
        Vec::from_iter(real.iter().zip(&fixed).map(|(real, fixed)| !fixed.as_ref().is_some_and(|it| it.equals(real))));
    let mut real = Vec::from_iter(real.into_iter().map(Some));
    for documents in [&mut real, &mut fixed, &mut again, &mut later].into_iter().filter(|_| !names.is_empty()) {
        rename(documents, &names);
    }
    [&mut fixed, &mut again, &mut later].into_iter().for_each(|documents| tie(documents, &differs));
    for (index, (document, fixed)) in real.into_iter().flatten().zip(fixed.into_iter().flatten()).enumerate() {
        let document = rendered.documents.push_mut(document);
        if let Some(name) = hook_names.remove(&index) {
            document.id.name = name.into();
        }
        document.pair_with_fixed(fixed, again[index].take(), later[index].take());
    }
    Ok(!names.is_empty())
}
