//! Certificates that one authority has signed can only be renewed together, since its key is not kept.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::CERTIFICATE;
use super::text::{decode_once, encode};

const DIGITS: usize = 16;

/// Calls `change` with each text in `value` that has a stand-in for a certificate, without its base64.
fn visit(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|value| visit(value, change)),
        Value::Array(items) => items.iter_mut().for_each(|value| visit(value, change)),
        Value::String(text) => {
            let layers = std::iter::successors(Some(text.clone()), |text| decode_once(text));
            if let Some((depth, mut found)) = layers.take(3).enumerate().find(|(_, text)| text.contains(CERTIFICATE)) {
                change(&mut found);
                *text = encode(found, depth);
            }
        }
        _ => {}
    }
}

/// The authority and the certificate of each stand-in.
fn stand_ins(text: &str) -> Vec<(String, String)> {
    let parts = |rest: &str| Some((rest.get(..DIGITS)?.to_owned(), rest.get(DIGITS + 1..2 * DIGITS + 1)?.to_owned()));
    text.split(CERTIFICATE).skip(1).filter_map(parts).collect()
}

/// Makes each certificate in the objects of a fixed render depend on all those of its authority.
pub fn tie_certificates(objects: &mut [Value]) {
    let mut signed = BTreeMap::<String, BTreeSet<String>>::new();
    for object in objects.iter_mut() {
        visit(object, &mut |text| {
            stand_ins(text)
                .into_iter()
                .for_each(|(authority, own)| _ = signed.entry(authority).or_default().insert(own));
        });
    }
    for object in objects.iter_mut().filter(|_| !signed.is_empty()) {
        visit(object, &mut |text| {
            for (authority, _) in stand_ins(text) {
                let all = blake3::hash(format!("{:?}", signed.get(&authority)).as_bytes()).to_hex();
                *text = text.replace(&format!("{CERTIFICATE}{authority}"), &format!("{CERTIFICATE}{}", &all[..DIGITS]));
            }
        });
    }
}
